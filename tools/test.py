"""The same as `sar-aircraft test`."""

import sys

from sar_aircraft.cli import main

if __name__ == "__main__":
    sys.exit(main(["test", *sys.argv[1:]]))
