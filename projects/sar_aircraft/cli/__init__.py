"""The `sar-aircraft` command. Subcommands import what is heavy only when they run."""

import argparse
import sys
from collections.abc import Sequence

from sar_aircraft import __version__
from sar_aircraft.cli import compare, data, detect, export, info, prune, recognize, test, train
from sar_aircraft.errors import UserError


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="sar-aircraft", description="Find aircraft in SAR images and name their type."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (detect, recognize, train, test, compare, prune, export, info, data):
        command.add_parser(commands)
    args = parser.parse_args(argv)
    try:
        args.run(args)
    except (UserError, OSError) as error:
        # An error from a loader's worker comes wrapped in its traceback.
        message = str(error).rpartition(f"{UserError.__name__}: ")[2].strip()
        print(f"error: {message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0
