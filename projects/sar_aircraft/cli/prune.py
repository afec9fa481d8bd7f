import argparse
from functools import partial
from pathlib import Path

from sar_aircraft.cli.arguments import (
    Commands,
    add_config_arguments,
    config_for_run,
    require_positive,
)
from sar_aircraft.errors import UserError


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("prune", help="remove channels from a detector, and fine-tune it")
    parser.add_argument("config", help="the config that the checkpoint was trained with")
    parser.add_argument("checkpoint", help="a checkpoint, or a shipped model such as ship")
    add_config_arguments(parser, several_sets=True)
    parser.add_argument("--work-dir", type=Path, metavar="DIR", help="where results go")
    amount = parser.add_mutually_exclusive_group(required=True)
    amount.add_argument("--rate", type=float, help="the share of each layer's channels to remove")
    amount.add_argument(
        "--latency",
        type=float,
        metavar="MS",
        help="remove just enough that an image takes this long here, exported in float",
    )
    parser.add_argument("--scope", choices=["backbone", "all"], default="all")
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument(
        "--epochs", type=int, help="of fine-tuning; 0 for none; default: a quarter of the config's"
    )
    budget.add_argument("--minutes", type=float, help="of fine-tuning")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if args.rate is not None and not 0 < args.rate < 1:
        raise UserError(f"--rate {args.rate:g}: expected a share above 0 and below 1, such as 0.3.")
    require_positive(args, "latency", "minutes", *("epochs",) * bool(args.epochs))
    from sar_aircraft.deploy.pruning.run import Request, prune

    request = Request(args.scope, args.rate, args.latency, args.epochs, args.minutes)
    path = prune(config_for_run(args), args.checkpoint, request, partial(print, flush=True))
    print(f"Wrote {path}. To quantise it: sar-aircraft export {path} --int8 --data DIR --out FILE")
