"""When a scene was acquired: from its product's metadata, its file's tags, or its name."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from os import PathLike
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from sar_aircraft.errors import UserError
from sar_aircraft.geo.locations import first_bytes, locate
from sar_aircraft.imagery.base import Raster
from sar_aircraft.imagery.products import Product, find_products
from sar_aircraft.imagery.raster import FileRaster

# The frames of one pass follow each other within seconds, and an orbit takes an hour and a half.
_GAP_BETWEEN_PASSES = timedelta(minutes=5)
_METADATA_BYTES = 2**16
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CLOCK = (
    r"(?:[T _:-]?(?P<hour>[01]\d|2[0-3])[:_-]?(?P<minute>[0-5]\d)(?:[:_-]?(?P<second>[0-5]\d))?)?"
    r"(?!\d)"
)
_YEAR = r"(?P<year>19[7-9]\d|20\d\d)"
_DATES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?<!\d){_YEAR}(?P<gap>[-_:./]?)(?P<month>\d\d)(?P=gap)(?P<day>\d\d){_CLOCK}",
        rf"(?<!\d)(?P<day>\d\d)-?(?P<month>{'|'.join(_MONTHS)})-?{_YEAR}{_CLOCK}",
    )
]
# A key and a value that starts with a digit, in a tag, an XML element or a JSON member.
_ENTRY = re.compile(r"\b([A-Za-z]\w{3,80})[\"']?\s*[:=>]\s*[\"']?(\d[^<\"'\n]*)")
_START_KEY = re.compile(
    r"(?!.*(proc|creat|generat|orbit|update))"
    r"(.*(start(date)?time(stamp|utc)?|(sensing|collect|acquisition|timecoverage)(start|time)"
    r"|acquisition(start)?date(time)?|firstlinetime|idatim)|date|time|datetime)"
)
_ZONE = re.compile(r":\d\d(\.\d+)?[+-]\d\d(:?\d\d)?$")


def parse_time(given: str | datetime) -> datetime:
    """An ISO 8601 date or time, in UTC and whole seconds. One with no zone is in UTC already."""
    try:
        time = given if isinstance(given, datetime) else datetime.fromisoformat(given.strip())
    except ValueError:
        raise UserError(
            f"The time {given!r} is not in ISO 8601. Write it as 2024-05-01 or "
            "2024-05-01T05:26:23Z."
        ) from None
    return time.replace(tzinfo=time.tzinfo or UTC, microsecond=0).astimezone(UTC)


def time_text(time: datetime | None) -> str | None:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ") if time else None


def time_in_name(name: str) -> datetime | None:
    """The first date in a file's own name. A folder's date may be that of a download."""
    return _first_time(PureWindowsPath(name).name)


def acquisition_time(source: Any, raster: Raster) -> datetime | None:
    """`source` is what the user gave, and `raster` is that source, opened."""
    if isinstance(source, np.ndarray):
        return None
    for text in _metadata(source, raster):
        for key, value in _ENTRY.findall(text):
            if _START_KEY.fullmatch(key.lower().replace("_", "")) and (time := _first_time(value)):
                return parse_time(value) if _ZONE.search(value) and "T" in value else time
    # TIFF's own tag comes last, because it often says when the file was made.
    tags = raster.tags() if isinstance(raster, FileRaster) else {}
    return time_in_name(raster.name) or _first_time(tags.get("TIFFTAG_DATETIME", ""))


def passes_of(times: Sequence[datetime | None]) -> list[int]:
    """For each scene, the number of its pass, from 0 in order of time. No time gives -1."""
    numbers: dict[datetime | None, int] = {None: -1}
    number, previous = -1, None
    for time in sorted(set(filter(None, times))):
        if previous is None or time - previous > _GAP_BETWEEN_PASSES:
            number += 1
        numbers[time], previous = number, time
    return [numbers[time] for time in times]


def _first_time(text: str) -> datetime | None:
    for found in (each for pattern in _DATES for each in pattern.finditer(text)):
        name = found["month"].lower()
        month = _MONTHS.index(name) + 1 if name in _MONTHS else int(name)
        hour, minute, second = (int(found[key] or 0) for key in ("hour", "minute", "second"))
        with suppress(ValueError):  # Eight digits need not be a date.
            day = int(found["year"]), month, int(found["day"])
            return datetime(*day, hour, minute, second, tzinfo=UTC)
    return None


def _metadata(source: Any, raster: Raster) -> Iterator[str]:
    if hasattr(source, "dims"):
        if "time" in source.coords and source["time"].dtype.kind == "M":
            yield f"time={np.datetime_as_string(source['time'].values.min(), 's')}"
        yield _as_lines(source.attrs)
    elif isinstance(raster, FileRaster):
        yield _tags_of(raster)
    elif isinstance(source, Product | str | PathLike):
        product = source if isinstance(source, Product) else find_products([Path(source)])[0]
        for file in map(locate, product.metadata):
            if file.is_file():
                yield first_bytes(file, _METADATA_BYTES).decode(errors="replace")
        # The first file may be in a format that has no tags, such as HDF5.
        with suppress(UserError), closing(FileRaster(locate(product.images[0]))) as first:
            yield _tags_of(first)
        yield f"time={time_text(time_in_name(product.images[0].name))}"


def _tags_of(raster: FileRaster) -> str:
    return _as_lines(raster.tags("IMAGERY") | raster.tags())


def _as_lines(tags: dict[Any, Any]) -> str:
    return "\n".join(f"{key}={value}" for key, value in tags.items())
