"""The `sar-aircraft` command. Subcommands import what is heavy only when they run."""

import argparse
import re
import sys
from collections.abc import Sequence

from sar_aircraft.cli import (
    changes,
    compare,
    data,
    detect,
    export,
    info,
    prune,
    recognize,
    test,
    train,
)
from sar_aircraft.cli.installation import what_to_install
from sar_aircraft.cli.process import surviving_closed_pipes, unwinding_on_sigterm
from sar_aircraft.errors import UserError
from sar_aircraft.files import reporting_full_disk
from sar_aircraft.version import __version__


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="sar-aircraft", description="Find aircraft in SAR images and name their type."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (detect, changes, recognize, train, test, compare, prune, export, info, data):
        command.add_parser(commands)
    args = parser.parse_args(argv)
    with surviving_closed_pipes(), unwinding_on_sigterm():
        return _run(args)


def _run(args: argparse.Namespace) -> int:
    try:
        with reporting_full_disk("The output"):
            args.run(args)
    except (UserError, OSError) as error:
        # An error from a loader's worker comes wrapped in its traceback.
        message = re.split("(?:User|DiskFull)Error: ", str(error))[-1].strip()
        print(f"error: {message}", file=sys.stderr)
        return 1
    except ModuleNotFoundError as error:
        if (remedy := what_to_install(error)) is None:
            raise
        print(f"error: {remedy}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0
