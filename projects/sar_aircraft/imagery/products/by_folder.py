"""TerraSAR-X, PAZ and RCM products: folders with a file for each polarisation."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from sar_aircraft.errors import UserError
from sar_aircraft.geo.georeference import Georeference
from sar_aircraft.geo.locations import locate
from sar_aircraft.geo.xml_files import parse_xml, reading_metadata
from sar_aircraft.imagery.base import Raster
from sar_aircraft.imagery.products.files import open_polarisations
from sar_aircraft.imagery.products.naming import files_in
from sar_aircraft.imagery.products.product import Match, Product, Reader


class _GriddedFolder(Reader):
    """Where its images have no georeferencing, a grid of points in its metadata places them."""

    grid_point: str
    """The XML element of one point."""
    fields: tuple[str, str, str, str]
    """The point's elements for its column, row, longitude and latitude."""
    first_pixel: int
    """The column and row by which the grid knows the centre of the first pixel."""

    @classmethod
    def open(cls, product: Product, opened: ExitStack) -> Raster:
        if not product.images:
            raise UserError(f"{product}: this product's images are missing. Copy it again.")
        raster = open_polarisations(product, opened, "amplitude", pairs_are_complex=True)
        if raster.georeference() is None:
            grids = map(cls._grid, product.metadata)
            raster.stated_georeference = next(filter(None, grids), None)
        return raster

    @classmethod
    def _grid(cls, path: Path) -> Georeference | None:
        with reading_metadata(file := locate(path)):
            points = parse_xml(file.read_bytes()).iter(f"{{*}}{cls.grid_point}")
            grid = np.array(
                [[float(p.findtext(f".//{{*}}{f}")) for f in cls.fields] for p in points]
            )
        if not len(grid):
            return None
        return Georeference.from_places(grid[:, :2] - cls.first_pixel + 0.5, grid[:, 2:], str(path))


class TerraSarX(_GriddedFolder):
    grid_point, fields, first_pixel = "gridPoint", ("col", "row", "lon", "lat"), 1

    @classmethod
    def match(cls, folder: Path, names: Collection[str]) -> Iterator[Match]:
        if "IMAGEDATA" in names:
            images = files_in(folder / "IMAGEDATA", r".*\.(cos|tiff?)")
            metadata = files_in(folder / "ANNOTATION", r"GEOREF\.xml")
            parts = ("IMAGEDATA", "ANNOTATION", "AUXRASTER", "PREVIEW", "SUPPORT")
            yield Product(folder, images, metadata, cls), parts


class Rcm(_GriddedFolder):
    grid_point, first_pixel = "imageTiePoint", 0
    fields = ("pixel", "line", "longitude", "latitude")

    @classmethod
    def match(cls, folder: Path, names: Collection[str]) -> Iterator[Match]:
        if "imagery" not in names:
            return
        metadata = files_in(folder / "metadata", r"product\.xml")
        if metadata or "manifest.safe" in names or folder.name.startswith("RCM"):
            # XC is the cross product of the two polarisations, and no backscatter.
            images = files_in(folder / "imagery", r".*(?<!_XC)\.(tiff?|ntf)")
            parts = ("imagery", "metadata", "preview", "support", "manifest.safe")
            yield Product(folder, images, metadata, cls), parts
