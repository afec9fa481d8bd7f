"""SNAP's BEAM-DIMAP: a .dim file, and a .data folder with an ENVI file for each band.

SNAP's GeoTIFF holds the same header in a tag.
"""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from lxml import etree

from sar_aircraft.geo.georeference import Georeference
from sar_aircraft.geo.locations import locate
from sar_aircraft.geo.xml_files import parse_xml, reading_metadata
from sar_aircraft.imagery.base import Band, Raster, StackedRaster
from sar_aircraft.imagery.products.naming import files_in
from sar_aircraft.imagery.products.product import Match, Product, Reader
from sar_aircraft.imagery.raster import FileRaster

_MOST_POINTS_A_SIDE = 30
_HEADER_TAG = 65000


class Dimap(Reader):
    @classmethod
    def match(cls, folder: Path, names: Collection[str]) -> Iterator[Match]:
        for data in (folder / name for name in names if name.endswith(".data")):
            if images := files_in(data, r".*\.img"):
                header = data.with_suffix(".dim")
                yield Product(data, images, (header,), cls), (data.name, header.name)

    @classmethod
    def open(cls, product: Product, opened: ExitStack) -> Raster:
        parts = [opened.enter_context(closing(FileRaster(locate(p)))) for p in product.images]
        with reading_metadata(header := locate(product.metadata[0])):
            root = parse_xml(header.read_bytes() if header.is_file() else b"<Dimap_Document/>")
            entries = {e.findtext("BAND_NAME"): e for e in root.iter("Spectral_Band_Info")}
            for part in parts:
                part.bands = [Band(part.path.stem)] * len(part.bands)
                if part.path.stem in entries:
                    _describe_bands(part, [entries[part.path.stem]] * len(part.bands))
            stack = StackedRaster(product.name, parts)
            if stack.georeference() is None:
                stack.stated_georeference = _from_tie_points(root, product.images[0].parent)
        return stack


def name_geotiff_bands(raster: FileRaster) -> None:
    """Give the bands of a TIFF their names and units, if SNAP wrote it."""
    from PIL.TiffImagePlugin import ImageFileDirectory_v2

    with raster.path.open("rb") as file:
        start = file.read(16)
        tags = ImageFileDirectory_v2(start if b"+" in start[2:4] else start[:8])
        file.seek(tags.next)
        tags.load(file)
        header = tags.get(_HEADER_TAG)
    if not isinstance(header, str) or "<Dimap_Document" not in header:
        return
    with reading_metadata(raster.path):
        entries = list(parse_xml(header.strip().encode("latin-1")).iter("Spectral_Band_Info"))
        if len(entries) != len(raster.bands):  # SNAP lists computed bands that it did not write.
            entries = [each for each in entries if each.findtext("VIRTUAL_BAND") != "true"]
        if len(entries) == len(raster.bands):
            _describe_bands(raster, entries)


def _describe_bands(raster: Raster, entries: list[etree._Element]) -> None:
    raster.bands = [
        Band(e.findtext("BAND_NAME", ""), e.findtext("PHYSICAL_UNIT", "")) for e in entries
    ]
    used = (each for each in entries if each.findtext("NO_DATA_VALUE_USED") == "true")
    raster.nodata = next((float(each.findtext("NO_DATA_VALUE")) for each in used), raster.nodata)


def _from_tie_points(root: etree._Element, folder: Path) -> Georeference | None:
    """A product that is not terrain-corrected has coarse grids of longitude and latitude."""
    entries = {e.findtext("TIE_POINT_GRID_NAME"): e for e in root.iter("Tie_Point_Grid_Info")}
    grids = []
    for name in ("longitude", "latitude"):
        file = locate(folder / "tie_point_grids" / f"{name}.img")
        if name not in entries or not file.is_file():
            return None
        with closing(FileRaster(file)) as grid:
            grids.append(grid.read(0, 0, grid.width, grid.height)[0])
    rows, columns = (
        np.unique(np.linspace(0, side - 1, _MOST_POINTS_A_SIDE).round().astype(int))
        for side in grids[0].shape
    )
    cells = np.stack(np.meshgrid(columns, rows), axis=-1).reshape(-1, 2)
    offset, step = (
        [float(entries["latitude"].findtext(f"{key}_{axis}")) for axis in "XY"]
        for key in ("OFFSET", "STEP")
    )
    places = np.stack(grids, axis=-1)[cells[:, 1], cells[:, 0]]
    return Georeference.from_places(cells * step + offset, places, str(folder))
