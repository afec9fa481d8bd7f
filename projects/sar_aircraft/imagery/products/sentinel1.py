"""Sentinel-1 SAFE products, and the place of objects at sea in them.

Each point of the geolocation grid lies on a terrain model, at the height that it states. A ship
at the same range lies lower, and so nearer to the track by that height over the tangent of the
incidence angle.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from sar_aircraft.errors import UnsupportedError, UserError
from sar_aircraft.geo.georeference import Georeference, ground_steps
from sar_aircraft.geo.locations import Location, locate, path_of
from sar_aircraft.geo.xml_files import parse_xml, reading_metadata
from sar_aircraft.imagery.base import Band, Raster, StackedRaster
from sar_aircraft.imagery.products.naming import files_in, polarisation_of
from sar_aircraft.imagery.products.product import Match, Product, Reader
from sar_aircraft.imagery.raster import FileRaster, is_measurement

_FIELDS = ("pixel", "line", "longitude", "latitude", "height", "incidenceAngle")
# Degrees at near, middle and far range, for a measurement file that has lost its annotation.
_USUAL_INCIDENCE = {"IW": (30.5, 39.0, 46.0), "EW": (19.3, 34.8, 46.8)}
_LOWLAND = 100.0


class Safe(Reader):
    @classmethod
    def match(cls, folder: Path, names: Collection[str]) -> Iterator[Match]:
        if "manifest.safe" in names or (folder.suffix == ".SAFE" and "measurement" in names):
            images = files_in(folder / "measurement", r".*\.tiff?")
            metadata = files_in(folder / "annotation", r".*\.xml")
            yield Product(folder, images, metadata, cls), {*names, "measurement", "preview"}

    @classmethod
    def open(cls, product: Product, opened: ExitStack) -> Raster:
        if not product.images:
            raise UserError(
                f"{product}: has no image in its measurement folder. Raw and ocean products are "
                "unsupported: download the GRD product."
            )
        if any(re.match(r"\w+-(iw|ew|wv)[1-5]-", image.name) for image in product.images):
            raise UnsupportedError.of(
                product,
                "a product made of overlapping bursts or of vignettes",
                "Download the GRD product, or deburst this one in SNAP and save it as BEAM-DIMAP.",
            )
        parts = [opened.enter_context(closing(FileRaster(locate(p)))) for p in product.images]
        for part in parts:
            part.bands = [Band(polarisation_of(part.path.name), "amplitude")] * len(part.bands)
        stack = StackedRaster(product.name, parts)
        stack.stated_georeference = _georeference(parts[0])
        return stack


def placed_if_sentinel1(raster: FileRaster) -> FileRaster:
    is_named_so = re.match(r"s1[a-d](-\w+){7}-\d{3}(-cog)?\.", raster.path.name)
    if is_named_so or is_measurement(raster.tags()):
        raster.stated_georeference = _georeference(raster)
    return raster


def _georeference(raster: FileRaster) -> Georeference | None:
    """From the file's own control points or, where it has none, from its annotation."""
    path = path_of(raster.path)
    grid, size = _annotated_grid(locate(path.parent.parent / "annotation" / f"{path.stem}.xml"))
    own = raster.georeference()
    if own is None:
        if not len(grid) or size not in (None, (raster.width, raster.height)):
            return None
        # The annotation counts from the centre of the first pixel.
        return _with_sea_level(grid + (0.5, 0.5, 0, 0, 0, 0), raster.name)
    if not (isinstance(own.mapping, list) and own.crs.is_geographic):
        return own
    points = np.array([(p.col, p.row, p.x, p.y, p.z or 0) for p in own.mapping])
    points[:, :2] = _at_pixel_centres(points[:, :2], raster.width, raster.height)
    across = (points[:, 0] - points[:, 0].min()) / np.ptp(points[:, 0])
    words = raster.tags().get("TIFFTAG_IMAGEDESCRIPTION", "").split() + path.name.upper().split("-")
    if len(grid):
        known = (grid[:, 0] - grid[:, 0].min()) / np.ptp(grid[:, 0]), grid[:, 5]
    elif mode := next((word for word in words if word in _USUAL_INCIDENCE), None):
        known = np.array([0, 0.5, 1]), np.array(_USUAL_INCIDENCE[mode])
    else:
        return Georeference.from_places(points[:, :2], points[:, 2:4], raster.name)
    curve = np.polyfit(*known, min(2, len(set(known[0])) - 1))
    return _with_sea_level(np.column_stack([points, np.polyval(curve, across)]), raster.name)


def _at_pixel_centres(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """A measurement file's control points are the annotation's, which count from a pixel's centre.

    GDAL counts them from the pixel's corner. In a file that has been resized, the last point lies
    one of the original pixels before the edge.
    """
    if np.array_equal(pixels, np.rint(pixels)):
        return pixels + 0.5
    is_resized = not pixels.min(0).any()
    return pixels + ((width, height) - pixels.max(0)) / 2 if is_resized else pixels


def _annotated_grid(annotation: Location) -> tuple[np.ndarray, tuple[int, int] | None]:
    """Rows of `_FIELDS`, and the width and height of the image that they belong to."""
    if not annotation.is_file():
        return np.empty((0, len(_FIELDS))), None
    with reading_metadata(annotation):
        root = parse_xml(annotation.read_bytes())
        points = root.iterfind(".//geolocationGridPoint")
        grid = np.array([[float(point.findtext(key)) for key in _FIELDS] for point in points])
        width, height = (
            root.findtext(f".//imageInformation/numberOf{x}") for x in ("Samples", "Lines")
        )
        return grid, (int(width), int(height)) if width else None


def _with_sea_level(grid: np.ndarray, name: str) -> Georeference:
    pixels, places, heights, incidence = grid[:, :2], grid[:, 2:4], grid[:, 4], grid[:, 5]
    on_terrain = Georeference.from_places(pixels, places, name)
    rows = [np.flatnonzero(pixels[:, 1] == row) for row in np.unique(pixels[:, 1])]
    # Older products have one mean height for each row, which tells nothing of where the sea is.
    follows_terrain = any(np.ptp(heights[row]) > 1 for row in rows)
    is_inland = follows_terrain and heights.min() > _LOWLAND
    if is_inland or min(map(len, rows)) < 2:
        return on_terrain
    lowered = places.copy()
    for row in rows:
        row = row[np.argsort(pixels[row, 0])]
        # A row of the grid runs straight away from the track.
        outward = np.gradient(np.unwrap(places[row], period=360, axis=0), axis=0)
        metres = np.hypot(*ground_steps(places[row], places[row] + outward))
        shift = heights[row] / np.tan(np.radians(incidence[row]))
        lowered[row] -= outward * (shift / metres)[:, None]
    return replace(on_terrain, sea_mapping=Georeference.from_places(pixels, lowered, name).mapping)
