"""Files on disk and inside zip archives, under one interface."""

import posixpath
import zipfile
from functools import lru_cache
from pathlib import Path

from sar_aircraft.errors import UserError

Location = Path | zipfile.Path


def locate(path: Path) -> Location:
    """The file that a path names. The path may lead into an archive, as in `a.zip/b.tif`."""
    if path.exists():
        return path
    for parent in path.parents:
        if parent.suffix.lower() in (".zip", ".kmz") and parent.is_file():
            return open_zip(parent) / path.relative_to(parent).as_posix()
    return path


def folder_at(path: Path) -> Location:
    """As `locate`, where a zip stands for the folder that it holds."""
    return open_zip(path) if path.suffix.lower() == ".zip" and path.is_file() else locate(path)


def open_zip(path: Path) -> zipfile.Path:
    status = path.stat()
    return _open_zip(path.absolute(), status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=2)
def _open_zip(path: Path, *_version: int) -> zipfile.Path:
    """It is kept, since reading its list of files anew for each of them would cost their square."""
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile as error:
        raise UserError(
            f"{path}: not a readable zip; it may be damaged or cut short. Copy it again."
        ) from error
    # Some Windows tools part folders with backslashes, which GDAL reads as slashes.
    for entry in archive.infolist():
        entry.filename = entry.filename.replace("\\", "/")
    archive.NameToInfo = {entry.filename: entry for entry in archive.infolist()}
    return zipfile.Path(archive)


def path_of(location: Location) -> Path:
    """The path that `locate` turns back into this location."""
    return Path(str(location))


def file_on_disk(location: Location) -> Path:
    """The file itself, or the archive that holds it."""
    return location if isinstance(location, Path) else Path(str(location.root.filename))


def gdal_name(location: Location) -> str:
    file = file_on_disk(location).absolute()
    return str(file) if isinstance(location, Path) else f"/vsizip/{file}/{location.at}"


def sibling(location: Location, name: str) -> Location:
    """The file of that name in the same folder."""
    if isinstance(location, Path):
        return location.with_name(name)
    return zipfile.Path(location.root, posixpath.join(posixpath.dirname(location.at), name))


def size_of(location: Location) -> int:
    if isinstance(location, Path):
        return location.stat().st_size
    return location.root.getinfo(location.at).file_size


def first_bytes(location: Location, count: int = 32) -> bytes:
    with location.open("rb") as file:
        return file.read(count)
