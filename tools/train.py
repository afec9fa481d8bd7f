"""The same as `sar-aircraft train`."""

import sys

from sar_aircraft.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
