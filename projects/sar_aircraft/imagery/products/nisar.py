"""NISAR's HDF5 products: RSLC in radar geometry, and GSLC and GCOV on a map grid."""

import shutil
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import h5py
import numpy as np
from rasterio import Affine
from rasterio.crs import CRS

from sar_aircraft.errors import UnsupportedError, UserError
from sar_aircraft.geo.georeference import Georeference, pixel_grid
from sar_aircraft.geo.locations import Location
from sar_aircraft.geo.xml_files import reading_metadata
from sar_aircraft.imagery.bands import POLARISATIONS
from sar_aircraft.imagery.base import Band, Raster
from sar_aircraft.imagery.products.range_doppler import ground_positions

# Frequency B is a narrow side band of the same scene, so it is read only where A is absent.
_GROUPS = [
    f"science/{radar}/{product}/frequency{frequency}"
    for frequency in "AB"
    for radar in ("LSAR", "SSAR")
    for product in ("RSLC/swaths", "SLC/swaths", "GSLC/grids", "GCOV/grids")
]


def may_hold_imagery(file: Location) -> bool:
    """False only for an HDF5 file that is plainly something else, such as a model's weights."""
    try:
        with file.open("rb") as content, h5py.File(content) as opened:
            return "science" in opened
    except OSError:
        return True


class NisarRaster(Raster):
    """A band for each polarisation."""

    def __init__(self, file: Location) -> None:
        self.name, self._path = str(file), file
        with ExitStack() as opened:
            try:
                self._file = opened.enter_context(h5py.File(_seekable(file, opened), "r"))
            except OSError as error:
                raise self._damaged() from error
            self._find_layers()
            self._opened = opened.pop_all()

    def _find_layers(self) -> None:
        layers: dict[str, h5py.Dataset] = {}
        for group in (self._file[path] for path in _GROUPS if path in self._file):
            # GCOV names the power of HH as HHHH.
            names = ((name, key) for name in POLARISATIONS for key in (name, 2 * name))
            if layers := {name: group[key] for name, key in names if key in group}:
                self._group = group
                break
        else:
            raise UnsupportedError.of(
                self.name,
                "HDF5 other than NISAR's RSLC, GSLC and GCOV",
                "Convert it to GeoTIFF with SNAP, or with `gdal_translate -sds FILE scene.tif`.",
            )
        self._layers = list(layers.values())
        first = self._layers[0]
        self.height, self.width = first.shape
        self.block = first.chunks or (1, self.width)
        self.bands = [Band(name, "power" if first.dtype.kind == "f" else "") for name in layers]
        self.check_size()
        spacings = [f"sceneCenter{axis}Spacing" for axis in ("GroundRange", "AlongTrack")]
        if all(key in self._group for key in spacings):
            along_x, along_y = (float(self._group[key][()]) for key in spacings)
            self.pixel_size = (along_x, along_y) if along_x > 0 and along_y > 0 else None

    def close(self) -> None:
        self._opened.close()

    def read(
        self, x: int, y: int, width: int, height: int, bands: Sequence[int] | None = None
    ) -> np.ndarray:
        layers = self._layers if bands is None else [self._layers[index] for index in bands]
        try:
            values = np.stack([layer[y : y + height, x : x + width] for layer in layers])
        except OSError as error:
            raise self._damaged() from error
        if values.dtype.names:  # NumPy has no complex type of 16-bit floats.
            real, imaginary = (values[part].astype(np.float32) for part in values.dtype.names)
            return real + 1j * imaginary
        return values

    def georeference(self) -> Georeference | None:
        with reading_metadata(self._path):
            if "xCoordinates" in self._group:
                return self._map_grid()
            return self._radar_grid() if "metadata/orbit" in self._group.parent.parent else None

    def _map_grid(self) -> Georeference:
        (x, next_x), (y, next_y) = (self._group[f"{axis}Coordinates"][:2] for axis in "xy")
        # The coordinates are those of the pixels' centres.
        across, down = next_x - x, next_y - y
        crs = CRS.from_epsg(int(self._group["projection"][()]))
        return Georeference(crs, Affine(across, 0, x - across / 2, 0, down, y - down / 2))

    def _radar_grid(self) -> Georeference | None:
        swaths, product = self._group.parent, self._group.parent.parent
        orbit, lines = product["metadata/orbit"], swaths["zeroDopplerTime"]
        pixels = pixel_grid(self.width, self.height)
        columns, rows = (pixels - 0.5).T
        ranges = self._group["slantRange"][0] + columns * self._group["slantRangeSpacing"][()]
        times = lines[0] + rows * swaths["zeroDopplerTimeSpacing"][()]
        times += (_epoch(lines) - _epoch(orbit["time"])).total_seconds()
        side = _text(product.parent["identification/lookDirection"][()])
        terrain = product.get("metadata/processingInformation/parameters/referenceTerrainHeight")

        def at(height: float) -> Georeference | None:
            state = orbit["time"][()], orbit["position"][()], orbit["velocity"][()]
            places = ground_positions(state, times, ranges, side.lower() == "right", height)
            is_solved = np.isfinite(places).all()
            return Georeference.from_places(pixels, places, self.name) if is_solved else None

        at_sea = at(0.0)
        on_land = at(float(np.mean(terrain[()]))) if terrain is not None and terrain.size else None
        if on_land and at_sea:
            return Georeference(on_land.crs, on_land.mapping, at_sea.mapping)
        return on_land or at_sea

    def _damaged(self) -> UserError:
        return UserError(
            f"{self.name}: not a readable HDF5 file; it may be damaged or cut short. Copy it again."
        )


def _seekable(file: Location, opened: ExitStack) -> object:
    """HDF5 jumps about in its file, which inside a zip would mean unpacking it again and again."""
    if isinstance(file, Path):
        return file
    copy = opened.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    with file.open("rb") as content:
        shutil.copyfileobj(content, copy)
    return copy


def _text(value: bytes | str) -> str:
    return (value.decode() if isinstance(value, bytes) else value).strip()


def _epoch(times: h5py.Dataset) -> datetime:
    units = _text(times.attrs.get("units", "seconds since 2000-01-01"))
    return datetime.fromisoformat(units.removeprefix("seconds since ").removesuffix("Z"))
