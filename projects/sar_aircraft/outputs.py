"""Replace our own untouched output, and never a file that holds someone's work.

Each output's SHA-256 is recorded in an extended attribute of the file, so the record follows the
file when it is moved and holds for every user. Where the file system has no such attributes, the
record is an empty file in the user's cache folder, named by the digest.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from sar_aircraft.errors import UserError
from sar_aircraft.files import atomic_write, claiming

_RECORD = "user.sar-aircraft.output.v1"
# SQLite and GDAL keep these beside a file, and would apply them to whatever takes its name.
_SIDE_FILES = ("-wal", "-shm", "-journal", ".aux.xml", ".ovr")


def require_replaceable(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output path whose file holds something that could not be made again.

    Args:
        path: The output. It need not exist.
        overwrite: The user has asked to replace whatever is there.
        inputs: Files that the command reads. They are refused even if we wrote them.
    """
    if path.is_dir():
        raise UserError(f"{path}: is a folder. Give a file name.")
    if overwrite or not path.exists():
        return
    if any(each.exists() and path.samefile(each) for each in inputs):
        fault = "is one of the inputs"
    elif not _is_disposable(path):
        fault = "has been edited, or was not written by sar-aircraft"
    else:
        return
    raise UserError(f"{path}: {fault}. Give another name, or --overwrite to replace it.")


@contextmanager
def write_output(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` on success, and is recorded as our output.

    Args:
        path: The output. Call `require_replaceable` before long work, to refuse it early.
        overwrite: Replace the file even if it is not our own untouched output.
    """
    with atomic_write(path) as scratch:
        yield scratch
        _record(scratch)
        # Someone may have saved their corrections while the work went on.
        require_replaceable(path, overwrite=overwrite)
        for ending in _SIDE_FILES:
            path.with_name(path.name + ending).unlink(missing_ok=True)


@contextmanager
def recording_outputs(paths: Sequence[Path]) -> Iterator[None]:
    """Record the files that the block writes in place, however the block ends."""

    def version(path: Path) -> tuple[int, int] | None:
        return (path.stat().st_mtime_ns, path.stat().st_size) if path.is_file() else None

    with ExitStack() as claims:
        for path in paths:
            if not claims.enter_context(claiming(path)):
                raise UserError(f"{path}: another run is writing it. Give another name.")
        before = [version(path) for path in paths]
        try:
            yield
        finally:
            for path, earlier in zip(paths, before, strict=True):
                if version(path) not in (earlier, None):
                    _record(path)


def _record(path: Path) -> None:
    digest = _digest(path)
    try:
        os.setxattr(path, _RECORD, digest.encode())
    except AttributeError, OSError:
        with suppress(OSError):  # With no record, the next run asks for --overwrite.
            _cached_record(digest).parent.mkdir(parents=True, exist_ok=True)
            _cached_record(digest).touch()


def _is_disposable(path: Path) -> bool:
    """Whether the file is empty, or exactly as we wrote it."""
    # A GIS that has a GeoPackage open keeps its edits in this file until it closes it.
    pending_edits = path.with_name(f"{path.name}-wal")
    if not path.is_file() or (pending_edits.exists() and pending_edits.stat().st_size):
        return False
    if not path.stat().st_size:
        return True
    digest = _digest(path)
    with suppress(AttributeError, OSError):
        if os.getxattr(path, _RECORD) == digest.encode():
            return True
    return _cached_record(digest).exists()


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _cached_record(digest: str) -> Path:
    return user_cache_path("sar-aircraft") / "outputs-v1" / digest
