import argparse
from pathlib import Path

from sar_aircraft.cli.arguments import (
    Commands,
    add_known_argument,
    add_run_arguments,
    config_for_run,
    config_options,
    load_recognizer,
)
from sar_aircraft.cli.io_arguments import add_overwrite_argument
from sar_aircraft.errors import UserError


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("test", help="score a checkpoint, with curves and pictures")
    add_run_arguments(parser)
    parser.add_argument("checkpoint", help="ours, mmdet's or mmyolo's, or a shipped model's name")
    parser.add_argument(
        "--split", choices=["train", "val", "test"], help="default: test, or val if there is none"
    )
    parser.add_argument("--only", type=Path, metavar="LIST", help="score only the images it names")
    parser.add_argument("--out", type=Path, metavar="FILE", help="where the COCO results JSON goes")
    add_overwrite_argument(parser)
    parser.add_argument("--show-dir", type=Path, metavar="DIR", help="draw every image, into DIR")
    parser.add_argument(
        "--no-audit", action="store_true", help="skip the scores on seen and unseen objects"
    )
    parser.add_argument(
        "--tta", action="store_true", help="fuse the boxes of three sizes, each also flipped"
    )
    parser.add_argument(
        "--recognizer", metavar="MODEL", help="score the boxes with the types that it gives them"
    )
    add_known_argument(parser)
    parser.set_defaults(run=run, backend="auto")


def run(args: argparse.Namespace) -> None:
    from sar_aircraft.apis.test import evaluate

    if args.known and not args.recognizer:
        raise UserError("--known adds chips to a recogniser: give --recognizer too.")
    result = evaluate(
        config_for_run(args),
        args.checkpoint,
        split_name=args.split,
        options=config_options(args),
        out=args.out,
        overwrite=args.overwrite,
        show_dir=args.show_dir,
        only=args.only,
        audit=not args.no_audit,
        tta=args.tta,
        recognizer=load_recognizer(args.recognizer, args) if args.recognizer else None,
        launcher=args.launcher,
        device=args.device,
    )
    if result:
        report, folder = result
        print(f"\n{report.table()}\n")
        if (folder / "metrics.json").exists():
            print(f"Figures and plots: {folder}")
        if (pictures := args.show_dir or folder / "pictures").exists():
            print(f"Truth beside prediction: {pictures}")
