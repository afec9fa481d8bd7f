"""Flags that several subcommands share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sar_aircraft.choices import BACKENDS, VALUE_KINDS
from sar_aircraft.cli.io_arguments import add_bands_argument
from sar_aircraft.errors import UserError
from sar_aircraft.shipped import find_model

if TYPE_CHECKING:
    from mmengine import Config

    from sar_aircraft.recognition.recognizer import Recognizer

type Commands = argparse._SubParsersAction[argparse.ArgumentParser]


def _setting(text: str) -> str:
    if "=" not in text:
        raise argparse.ArgumentTypeError(f"found {text!r}, expected KEY=VALUE")
    return text


def add_config_arguments(parser: argparse.ArgumentParser, *, several_sets: bool = False) -> None:
    text = "a VOC, Gaofen, YOLO, COCO or DOTA set, as downloaded"
    options: dict[str, Any] = {"help": text}
    if several_sets:
        options = {"nargs": "+", "action": "extend", "default": [], "help": f"{text}; or several"}
    parser.add_argument("--data", type=Path, metavar="DIR", **options)
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        type=_setting,
        default=[],
        metavar="KEY=VALUE",
        help="change the config, as in train_cfg.max_epochs=50 model_input.size=320",
    )


def add_values_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--values",
        choices=["auto", *VALUE_KINDS],
        default="auto",
        help="what the images' pixel values are",
    )


def add_backend_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", choices=BACKENDS, default="auto")


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        default="auto",
        type=str.lower,
        metavar="D",
        help="cpu, cuda, cuda:N or mps; default: a CUDA GPU if one works and is quicker",
    )


def add_vouching_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="the config of a stock checkpoint, or of one with your own modules; it is run",
    )


def add_known_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--known",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="more chips for the recogniser to know, in a folder for each type; types may be new",
    )


def require_positive(args: argparse.Namespace, *flags: str) -> None:
    for flag in flags:
        if (value := getattr(args, flag)) is not None and not 0 < value < 1e9:
            raise UserError(f"--{flag} {value}: expected a positive number.")


def announce_export(model: str, backend: str) -> None:
    if backend not in ("torch", "cuda") and find_model(model, exported=True).suffix != ".onnx":
        print(f"Loading {model}; a checkpoint's first use takes a while.", flush=True)


def load_recognizer(model: str, args: argparse.Namespace) -> Recognizer:
    from sar_aircraft.recognition.recognizer import Recognizer

    announce_export(model, args.backend)
    # An exported recogniser stays on the CPU, also beside a detector that is on a GPU.
    device = "auto" if model.lower().endswith(".onnx") else getattr(args, "device", "auto")
    recognizer = Recognizer.load(model, args.backend, device)
    for folder in args.known:
        recognizer = recognizer.with_known(folder)
    return recognizer


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a config file, or a bundled one such as fast/compact.py")
    add_config_arguments(parser, several_sets=True)
    add_bands_argument(parser)
    add_device_argument(parser)
    parser.add_argument("--work-dir", type=Path, metavar="DIR", help="where results go")
    parser.add_argument("--launcher", choices=["none", "pytorch", "slurm", "mpi"], default="none")
    parser.add_argument("--local-rank", "--local_rank", type=int, help=argparse.SUPPRESS)


def config_options(args: argparse.Namespace) -> dict[str, Any]:
    from mmengine import DictAction

    parsed = argparse.Namespace()
    DictAction([], "options")(None, parsed, args.cfg_options)
    return parsed.options


def config_for_run(args: argparse.Namespace) -> Config:
    from sar_aircraft.apis.config import load_config
    from sar_aircraft.apis.data_sets import set_roots

    cfg = load_config(args.config, config_options(args), getattr(args, "recipe", None))
    if getattr(args, "bands", None):
        cfg.data.bands = args.bands
    if args.data:
        set_roots(cfg, args.data)
    if args.work_dir:
        cfg.work_dir = str(args.work_dir)
    return cfg
