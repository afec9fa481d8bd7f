import argparse
from pathlib import Path

from sar_aircraft.cli.arguments import Commands, add_values_argument, add_vouching_argument
from sar_aircraft.cli.io_arguments import add_bands_argument, add_overwrite_argument
from sar_aircraft.errors import UserError


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("export", help="write a model as ONNX, in float or INT8")
    parser.add_argument("model", metavar="MODEL", help="a checkpoint, or a shipped model")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument("--int8", action="store_true", help="quantise; needs --data")
    parser.add_argument(
        "--data", type=Path, metavar="DIR", help="the labelled set to calibrate and measure on"
    )
    parser.add_argument(
        "--max-loss", type=float, default=0.01, help="the mAP50-95 that INT8 may cost (0.01)"
    )
    add_overwrite_argument(parser)
    add_values_argument(parser)
    add_bands_argument(parser)
    add_vouching_argument(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if args.int8 != bool(args.data):
        raise UserError("--int8 and --data DIR go together: INT8 is calibrated on labelled images.")
    from sar_aircraft.deploy.export import export

    settings = args.data, args.max_loss, args.values, args.config
    if cost := export(args.model, args.out, *settings, bands=args.bands, overwrite=args.overwrite):
        print(cost)
    print(f"Wrote {args.out} ({args.out.stat().st_size / 1e6:.1f} MB)")
