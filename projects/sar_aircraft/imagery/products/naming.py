"""The polarisation in the name of a product's file."""

import re
from collections.abc import Iterable
from pathlib import Path

from sar_aircraft.geo.locations import folder_at
from sar_aircraft.imagery.bands import POLARISATIONS

# CH and CV are compact polarisations. In a band's name they may mean other things.
_ORDER = (*POLARISATIONS, "CH", "CV")
POLARISATION = f"(?:{'|'.join(_ORDER)})"
_AS_A_WORD = re.compile(rf"(?<![a-z0-9]){POLARISATION}(?![a-z0-9])", re.IGNORECASE)


def split_polarisation(name: str) -> tuple[str, str, str]:
    """The text before the name's last polarisation, that polarisation if any, and the rest."""
    if not (matches := list(_AS_A_WORD.finditer(name))):
        return name, "", ""
    last = matches[-1]
    return name[: last.start()], last[0].upper(), name[last.end() :]


def polarisation_of(name: str) -> str:
    return split_polarisation(name)[1]


def in_band_order(folder: Path, names: Iterable[str]) -> tuple[Path, ...]:
    """The files' paths, with the co-polarised first."""
    ranks = {name: (*_ORDER, "").index(polarisation_of(name)) for name in names}
    return tuple(folder / name for name in sorted(ranks, key=lambda name: (ranks[name], name)))


def files_in(folder: Path, pattern: str) -> tuple[Path, ...]:
    """The files whose whole name fits a regular expression, in band order."""
    place = folder_at(folder)
    names = [each.name for each in place.iterdir()] if place.is_dir() else []
    fitting = (name for name in names if re.fullmatch(rf"(?!\.){pattern}", name, re.IGNORECASE))
    return in_band_order(folder, fitting)
