import argparse
from pathlib import Path

from sar_aircraft.cli.arguments import Commands


def add_parser(commands: Commands) -> None:
    actions = commands.add_parser("data", help="make data sets").add_subparsers(
        required=True, metavar="ACTION"
    )
    parser = actions.add_parser("simulate", help="write simulated airport scenes with VOC labels")
    parser.add_argument("out", type=Path, help="a folder, or FILE.tif for one georeferenced scene")
    parser.add_argument("--images", type=int, default=400)
    parser.add_argument("--size", type=int, default=256, help="side of a scene in pixels")
    parser.add_argument("--seed", type=int, default=0)
    parser.set_defaults(run=simulate)


def simulate(args: argparse.Namespace) -> None:
    from sar_aircraft.datasets.simulator import write_simulated_geotiff, write_simulated_set

    if args.out.suffix.lower() in (".tif", ".tiff"):
        write_simulated_geotiff(args.out, args.size, args.seed)
    else:
        write_simulated_set(args.out, args.images, args.size, args.seed)
    print(f"Wrote {args.out}: simulated, not real radar data.")
