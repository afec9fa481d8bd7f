"""Writing files and folders so that they appear whole or not at all."""

import errno
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from pathlib import Path

from sar_aircraft.errors import DiskFullError, IncompleteWriteError, UserError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def reporting_full_disk(path: Path | str) -> Iterator[None]:
    """Turn a lack of room into one message that names the output as the user knows it."""
    try:
        yield
    except IncompleteWriteError as error:
        raise UserError(f"{path}: could not be written whole. See if the disk is full.") from error
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise DiskFullError(
            f"{path}: cannot be written ({os.strerror(error.errno)}). "
            "The disk is full: free some space, or write to another disk."
        ) from error


@contextmanager
def claiming(path: Path) -> Iterator[bool]:
    """Yield whether this run has the file to itself. A claim dies with its process."""
    from filelock import FileLock, Timeout

    claim = path.with_name(f".{path.name.lstrip('.')}.lock")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(claim).acquire(blocking=False)
    except Timeout:
        yield False
        return
    with lock:
        try:
            yield True
        finally:
            with suppress(OSError):  # Windows removes it on release instead.
                claim.unlink()


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` on success, so a kill never leaves half a file."""
    with reporting_full_disk(path), _scratch_file(path) as scratch:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)


@contextmanager
def _scratch_file(path: Path) -> Iterator[Path]:
    """The first name that no other run is using, so that the next run clears a killed one's."""
    for number in count():
        scratch = path.with_name(f".partial-{number or ''}{path.name}")
        with claiming(scratch) as is_ours:
            if is_ours:
                scratch.unlink(missing_ok=True)
                try:
                    yield scratch
                finally:
                    scratch.unlink(missing_ok=True)
                return


def require_new_folder(folder: Path) -> None:
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder}: not empty. Give a new folder.")


@contextmanager
def atomic_folder(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `folder`, which must be new or empty, on success."""
    from filelock import FileLock, Timeout

    folder = folder.expanduser().resolve()
    require_new_folder(folder)
    holder = folder.with_name(f".partial-{folder.name}")
    scratch = holder / "new" / folder.name
    with reporting_full_disk(folder):
        holder.mkdir(parents=True, exist_ok=True)
        try:
            # The lock dies with its process, which tells a killed run from one still at work.
            lock = FileLock(holder / "lock").acquire(blocking=False)
        except Timeout:
            raise UserError(f"{folder}: another run is writing it. Give a new folder.") from None
        try:
            with lock:
                shutil.rmtree(scratch, ignore_errors=True)
                scratch.mkdir(parents=True)
                yield scratch
                if not folder.exists():
                    scratch.replace(folder)
                    return
                require_new_folder(folder)
                # The empty folder itself is kept, because a shell may stand in it.
                for entry in list(scratch.iterdir()):
                    entry.replace(folder / entry.name)
        finally:
            shutil.rmtree(holder, ignore_errors=True)


def atomic_write_text(path: Path, text: str) -> None:
    with atomic_write(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def content_key(path: Path) -> int:
    """63 bits that know a file under any name."""
    status = path.stat()
    return _content_key(path, status.st_size, status.st_mtime_ns)


@cache
def _content_key(path: Path, *_version: int) -> int:
    with path.open("rb") as file:
        return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8]) >> 1


def as_cell_text(cell: str) -> str:
    """A spreadsheet would run a CSV cell that starts like a formula."""
    is_formula = cell.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n"))
    return f"'{cell}" if is_formula else cell
