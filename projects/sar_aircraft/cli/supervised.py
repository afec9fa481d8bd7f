"""Run a command that ends with the process that started it, however that one ends.

The parent holds this process's standard input open, and the system closes it when the parent dies.
"""

import os
import signal
import sys
import threading

from sar_aircraft.cli import main


def _end_with_parent(pipe: int) -> None:
    os.read(pipe, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    # On Windows, a library that loads asks after standard input, and would wait for our read of it.
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_end_with_parent, args=(pipe,), daemon=True).start()
    sys.exit(main())
