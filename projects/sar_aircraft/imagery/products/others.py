"""The files that no reader of a mission's products has taken."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path

from sar_aircraft.errors import UnsupportedError
from sar_aircraft.geo.gdal import IMAGE_SUFFIXES, RADAR_SUFFIXES
from sar_aircraft.geo.locations import locate
from sar_aircraft.imagery.base import Raster
from sar_aircraft.imagery.products.files import HDF5_SUFFIXES
from sar_aircraft.imagery.products.product import Match, Product, Reader

# A file of such a name is reported if it cannot be read. Another .h5 or .zip may be anything.
MISSIONS = re.compile("S1[A-D]_|GF3|NISAR|OPERA|CSK|CSG|ICEYE|K5_|RCM|RS2_", re.IGNORECASE)
_RAW_SUFFIXES = (".dat", ".bin", ".bsq", ".bil", ".bip")
_PREVIEW_WORD = re.compile(
    r"[._-]?(?<![a-z])(preview|thumb(nail)?|quick[_-]?look|browse|qlk?)(?![a-z])",
    re.IGNORECASE,
)
_NISAR_LAYER = re.compile(r"(.*?)(_(QA|QA_STATS|LATLON|NATIVE))?\.(png|h5)")
_UNSUPPORTED = {
    r"(ASA|SAR)_.*\.(N1|E1|E2)": "an Envisat or ERS product",
    r".*\.xemt": "a SAOCOM product",
    r"DAT_\d\d\.\d+|(R1|E1|E2|J1)_\w+\.D": "a CEOS product of RADARSAT-1, ERS or JERS",
    "COMMON_PREVIEW": "a pair of TanDEM-X products",
}
_ANY_UNSUPPORTED = re.compile("|".join(_UNSUPPORTED), re.IGNORECASE)


class Unsupported(Reader):
    """Radar formats that are not read. They are refused by name, and never passed over."""

    @classmethod
    def match(cls, folder: Path, names: Collection[str]) -> Iterator[Match]:
        for name in filter(_ANY_UNSUPPORTED.fullmatch, names):
            # Its quick-looks start with its name. A pair's products are all else in its folder.
            start = name.rpartition(".")[0]
            parts = [each for each in names if each.startswith(start)]
            yield Product(folder / name, (folder / name,), reader=cls), parts

    @classmethod
    def open(cls, product: Product, opened: ExitStack) -> Raster:
        name = product.images[0].name
        what = next(text for each, text in _UNSUPPORTED.items() if re.fullmatch(each, name, re.I))
        remedy = "Give one detected or complex image, or convert this to GeoTIFF, as with SNAP."
        raise UnsupportedError.of(product, what, remedy)


def is_image(folder: Path, name: str, names: Collection[str]) -> bool:
    stem, dot, ending = name.rpartition(".")
    suffix = dot + ending.lower()
    if suffix in HDF5_SUFFIXES:
        from sar_aircraft.imagery.products.nisar import may_hold_imagery

        return bool(MISSIONS.match(name)) or may_hold_imagery(locate(folder / name))
    if suffix in _RAW_SUFFIXES:
        return f"{stem}.hdr" in names or f"{name}.hdr" in names
    is_named_so = suffix in IMAGE_SUFFIXES or suffix in RADAR_SUFFIXES
    return is_named_so and not os.path.isdir(f"{folder}/{name}")  # noqa: PTH112


def previews_among(images: Collection[str], others: Collection[str]) -> dict[str, str]:
    """For each of the images that is named as a preview of another file, that file."""
    stems = {}
    for name in images:
        stem, count = _PREVIEW_WORD.subn("", name.rpartition(".")[0])
        if count and name.lower().endswith(tuple(IMAGE_SUFFIXES)):
            stems[name] = stem.strip("._-")
    owners: dict[str, str] = {}
    for name in (*others, *images) if stems else ():
        if name not in stems:
            starts = (name[: gap.start()] for gap in re.finditer(r"^|[._-]", name))
            owners.update(dict.fromkeys(starts, name))
    found = {name: owners[stem] for name, stem in stems.items() if stem in owners}
    for layer in filter(None, map(_NISAR_LAYER.fullmatch, images)):
        if (owner := f"{layer[1]}.h5") in images and owner != layer[0]:
            found[layer[0]] = owner
    return found
