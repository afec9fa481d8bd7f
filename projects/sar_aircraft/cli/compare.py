import argparse
from functools import partial
from pathlib import Path

from sar_aircraft.cli.arguments import (
    Commands,
    add_config_arguments,
    add_device_argument,
    config_options,
    require_positive,
)
from sar_aircraft.errors import UserError


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("compare", help="train and test configs alike, and write tables")
    parser.add_argument(
        "configs", nargs="*", default=[], metavar="CONFIG", help="the first is the reference"
    )
    add_config_arguments(parser, several_sets=True)
    parser.add_argument(
        "--work-dir",
        type=Path,
        default=Path("work_dirs/compare"),
        metavar="DIR",
        help="where runs and tables go; what is done there is not done again",
    )
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument("--epochs", type=int, help="for each run; default: the configs' own")
    budget.add_argument("--minutes", type=float, help="for each run, start-up included")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="default: 0 1 2")
    parser.add_argument(
        "--folds", type=int, metavar="K", help="cross-validate, with overlapping images in one fold"
    )
    parser.add_argument(
        "--recipe", metavar="CONFIG", help="take all but the model from this config"
    )
    parser.add_argument(
        "--peer",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="score a COCO results file too; files with one name count as its seeds",
    )
    parser.add_argument(
        "--peer-classes",
        nargs="+",
        default=[],
        metavar="[ID=]CLASS",
        help="the class of each category_id in the peers' files, or the classes in their order",
    )
    parser.add_argument(
        "--split",
        choices=["val", "test"],
        help="to score on; choose settings on val, never on test",
    )
    parser.add_argument(
        "--rotated", action="store_true", help="score by rotated IoU, as for rotated configs"
    )
    parser.add_argument(
        "--jobs", type=int, default=1, help="runs at once on each machine, spread over its GPUs"
    )
    add_device_argument(parser)
    parser.add_argument("--ray", metavar="ADDRESS", help="run on a Ray cluster, or on `local`")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if not args.data or not (args.configs or args.peer):
        raise UserError("compare needs --data DIR, and at least one config or --peer.")
    if args.peer_classes and not args.peer:
        raise UserError("--peer-classes numbers the classes of a peer: give --peer too.")
    require_positive(args, "epochs", "minutes", "jobs")
    if args.folds is not None and not 2 <= args.folds <= 100:
        raise UserError(f"--folds {args.folds}: expected 2 to 100.")
    if not all(0 <= seed < 2**32 for seed in args.seeds):
        raise UserError("--seeds: expected whole numbers from 0 up.")
    peers: dict[str, list[Path]] = {}
    for text in args.peer:
        name, _, file = ("", "", text) if Path(text).exists() else text.rpartition("=")
        peers.setdefault(name or file, []).append(Path(file).expanduser())

    from sar_aircraft.apis.comparison.compare import compare
    from sar_aircraft.apis.comparison.plan import Conditions

    conditions = Conditions(
        args.data,
        args.seeds,
        args.epochs,
        args.minutes,
        args.recipe,
        config_options(args),
        args.folds,
    )
    say = partial(print, flush=True)
    faults = compare(
        args.configs,
        peers,
        conditions,
        args.work_dir,
        peer_classes=args.peer_classes,
        split=args.split,
        rotated=args.rotated,
        jobs=args.jobs,
        ray=args.ray,
        device=args.device,
        say=say,
    )
    if faults:
        failed, fault = next(iter(faults.items()))
        raise UserError(f"{len(faults)} runs failed and are not in the tables. {failed}: {fault}")
    print(f"Markdown, CSV, LaTeX and plots: {args.work_dir}")
