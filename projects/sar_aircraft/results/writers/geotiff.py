"""The scene as a GeoTIFF that lies under its boxes in a GIS.

A GIS places a scene with control points or RPCs by a fit of its own, and never at sea level. This
picture is resampled by the same mapping that placed the boxes.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import rasterio
from rasterio import Affine, warp, windows
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.enums import Resampling

from sar_aircraft.errors import IncompleteWriteError
from sar_aircraft.geo.gdal import GDAL_ERRORS
from sar_aircraft.geo.georeference import WGS84, Georeference, pixel_grid
from sar_aircraft.imagery.scene import Box, Scene
from sar_aircraft.imagery.signature import SOFTWARE
from sar_aircraft.results.writers.maps import places_of
from sar_aircraft.results.writers.pictures import DISPLAY_CURVE, view_of

if TYPE_CHECKING:
    from sar_aircraft.results.result import SceneResult

_WHOLE_UP_TO = 4096
_POINTS_A_SIDE = 25
_PROFILE = {
    "driver": "GTiff",
    "count": 1,
    "dtype": "uint8",
    "nodata": 0,
    "tiled": True,
    "bigtiff": "if_safer",
}


def write_geotiff(result: SceneResult, path: Path) -> None:
    places_of(result)
    x1, y1, x2, y2 = view = view_of(result, _WHOLE_UP_TO)
    size = {"width": x2 - x1, "height": y2 - y1}
    with result.open_scene() as scene, TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        georeference = result.georeference()
        assert georeference
        if isinstance(grid := georeference.mapping, Affine):
            grid = windows.transform(windows.Window(x1, y1, **size), grid)
            with _new_picture(path, crs=georeference.crs, transform=grid, **size) as picture:
                _copy(scene, view, picture)
            return
        points, zone = _control_points(georeference, view)
        north_up = _north_up(points, min(georeference.resolution(result.width, result.height)))
        with (
            rasterio.open(
                Path(folder, "plain.tif"), "w+", gcps=points, crs=zone, **size, **_PROFILE
            ) as plain,
            _new_picture(path, crs=zone, **north_up) as picture,
        ):
            _copy(scene, view, plain)
            bands = rasterio.band(plain, 1), rasterio.band(picture, 1)
            warp.reproject(*bands, resampling=Resampling.bilinear, SRC_METHOD="GCP_TPS")


@contextmanager
def _new_picture(path: Path, **grid: Any) -> Iterator[Any]:
    try:
        with rasterio.open(path, "w+", compress="deflate", zlevel=1, **grid, **_PROFILE) as picture:
            picture.update_tags(TIFFTAG_SOFTWARE=SOFTWARE)
            yield picture
            factors = [4**n for n in range(1, 6) if 4**n * 256 <= max(picture.shape)]
            picture.build_overviews(factors, Resampling.average)
        # GDAL passes over a failure to write what it still holds when the file is closed.
        with rasterio.open(path) as written:
            written.checksum(1)
    except GDAL_ERRORS as error:
        raise IncompleteWriteError from error


def _copy(scene: Scene, view: Box, file: Any) -> None:
    top = 0
    for strip in scene.strips(file.width, file.height, view=view):
        file.write(DISPLAY_CURVE[strip], 1, windows.Window(0, top, file.width, len(strip)))
        top += len(strip)


def _control_points(georeference: Georeference, view: Box) -> tuple[list[GroundControlPoint], CRS]:
    """A close grid of them over the view, in its UTM zone."""
    x1, y1, x2, y2 = view
    pixels = pixel_grid(x2 - x1, y2 - y1, _POINTS_A_SIDE)
    places = georeference.lonlat(pixels + (x1, y1))
    lon, lat = places[len(places) // 2]
    zone = CRS.from_epsg((32601 if lat >= 0 else 32701) + int((lon + 180) // 6) % 60)
    points = np.column_stack([pixels[:, ::-1], *warp.transform(WGS84, zone, *places.T)])
    return [GroundControlPoint(*point) for point in points.tolist()], zone


def _north_up(points: list[GroundControlPoint], metres: float) -> dict[str, Any]:
    places = np.array([(point.x, point.y) for point in points])
    (west, _), (_, north) = places.min(0), places.max(0)
    width, height = np.ceil(np.ptp(places, axis=0) / metres).astype(int).tolist()
    grid = Affine(metres, 0, west, 0, -metres, north)
    return {"transform": grid, "width": width, "height": height}
