"""Scenes that a notebook already holds: xarray DataArrays and open rasterio datasets."""

import json
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.io import DatasetReader

from sar_aircraft.errors import UserError
from sar_aircraft.geo.gdal import IMAGE_SUFFIXES, gdal_settings
from sar_aircraft.geo.georeference import WGS84, Georeference, is_on_earth, pixel_grid
from sar_aircraft.imagery.base import Band, Raster, filled
from sar_aircraft.imagery.raster import FileRaster, is_measurement

_X_NAMES = ("x", "lon", "longitude", "easting", "pixel", "ground_range", "range")
_Y_NAMES = ("y", "lat", "latitude", "northing", "line", "azimuth_time", "azimuth")


def file_of(source: Any) -> Any:
    """The path of a dataset that is a plain image file, since the path outlives the dataset."""
    if type(source) is DatasetReader and not source.options:
        path = Path(source.name)
        if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file():
            return path
    return source


class DatasetRaster(FileRaster):
    """A dataset that the user opened, such as a WarpedVRT or a file in memory. It stays open."""

    def __init__(self, dataset: Any) -> None:
        if dataset.closed:
            raise UserError(f"{dataset.name}: this dataset is closed. Use it while it is open.")
        self.name, self.path = dataset.name, Path(dataset.name)
        self.dataset = dataset
        self._opened, self._held = ExitStack(), None
        with gdal_settings():
            self._read_header()


class DataArrayRaster(Raster):
    """An xarray DataArray. One that is lazy is read a window at a time."""

    def __init__(self, array: Any) -> None:
        self.name = str(array.name or Path(array.encoding.get("source", "array")).name)
        self._x, self._y = self._image_dims(array)
        others = [dim for dim in array.dims if dim not in (self._x, self._y)]
        array = array.squeeze([dim for dim in others if array.sizes[dim] == 1])
        others = [dim for dim in others if dim in array.dims]
        dates = [dim for dim in others if dim == "time" or array[dim].dtype.kind in "mMO"]
        dates = [dim for dim in dates if not isinstance(array[dim].values[0], str)]
        if len(others) > 1 or dates or array.dtype.kind not in "uifc":
            raise UserError(
                f"{self.name}: has {dict(array.sizes)} of {array.dtype}. Expected the numbers of "
                "one scene, with two dimensions and at most one more for bands. Pick a date, as "
                "with .isel(time=0)."
            )
        self._array, self._band_dim = array, others[0] if others else None
        self.width, self.height = array.sizes[self._x], array.sizes[self._y]
        self.block = (1, self.width)
        units = map(str, self._of_each_band("units", ""))
        self.bands = list(map(Band, self._band_names(), units, strict=False))
        self.is_picture = array.dtype == np.uint8 and len(self.bands) in (1, 3)
        self._fill = array.attrs.get("_FillValue", array.attrs.get("nodata"))
        # rioxarray uses the plural names where the bands differ, and then leaves them unapplied.
        scales = self._of_each_band("scales" if "scales" in array.attrs else "scale_factor", 1)
        offsets = self._of_each_band("offsets" if "offsets" in array.attrs else "add_offset", 0)
        is_packed = set(scales) != {1} or set(offsets) != {0}
        self._packing = np.array([scales, offsets], np.float32) if is_packed else None
        self.nodata = None if is_packed else self._fill
        self.check_size()

    def _image_dims(self, array: Any) -> tuple[Any, Any]:
        if array.ndim < 2:
            raise UserError(f"{self.name}: has {dict(array.sizes)}. Expected rows and columns.")
        by_name = {str(dim).lower(): dim for dim in array.dims}
        x, y = (
            next((by_name[name] for name in names if name in by_name), None)
            for names in (_X_NAMES, _Y_NAMES)
        )
        if x is None or y is None:
            longest = sorted(array.dims, key=array.sizes.get)[-2:]
            y, x = (dim for dim in array.dims if dim in longest)
        return x, y

    def _band_names(self) -> list[str]:
        array = self._array
        labels: list[Any] = array[self._band_dim].values.tolist() if self._band_dim else [None]
        if all(isinstance(label, str) for label in labels):
            return labels
        unnamed = "" if self._band_dim else array.name or ""
        return [str(name) for name in self._of_each_band("long_name", unnamed)]

    def _of_each_band(self, attribute: str, default: Any) -> list[Any]:
        """An attribute that holds one value for all bands, or one for each."""
        array = self._array
        count = array.sizes[self._band_dim] if self._band_dim else 1
        values = array.attrs.get(attribute, default)
        if np.ndim(values) == 0:
            return [values] * count
        # rioxarray lists every band of the file here, also after some have been selected.
        numbers = np.atleast_1d(array.coords.get("band", [])).tolist()
        if len(numbers) == count and set(numbers) <= set(range(1, len(values) + 1)):
            values = [values[number - 1] for number in numbers]
        return [each or default for each in values] if len(values) == count else [default] * count

    def read(
        self, x: int, y: int, width: int, height: int, bands: Sequence[int] | None = None
    ) -> np.ndarray:
        window = self._array.isel({self._x: slice(x, x + width), self._y: slice(y, y + height)})
        if self._band_dim and bands is not None:
            window = window.isel({self._band_dim: list(bands)})
        values = window.compute().transpose(..., self._y, self._x).values
        values = values.reshape(-1, *values.shape[-2:])
        if self._packing is None:
            return values
        scale, offset = self._packing[:, slice(None) if bands is None else list(bands), None, None]
        return filled(np.ma.masked_array(values * scale + offset, values == self._fill))

    def georeference(self) -> Georeference | None:
        """From the coordinates, which stay right when an array is sliced, flipped or coarsened."""
        if self.stated_georeference:
            return self.stated_georeference
        array = self._array
        named = array.encoding.get("grid_mapping") or array.attrs.get("grid_mapping", "spatial_ref")
        mapping = array.coords[named].attrs if named in array.coords else {}
        stated = mapping.get("crs_wkt") or mapping.get("spatial_ref") or array.attrs.get("crs")
        crs = CRS.from_user_input(stated) if stated else None
        if "gcps" in mapping and crs:
            return self._from_control_points(mapping["gcps"], crs)
        if is_on_earth(crs):
            for x, y in (("xc", "yc"), (self._x, self._y)):
                if x in array.coords and y in array.coords:
                    return self._from_coordinates(array[x], array[y], crs)
        by_name = {str(name).lower(): array[name] for name in array.coords}
        for lon, lat in (("lon", "lat"), ("longitude", "latitude")):
            if lon in by_name and lat in by_name and by_name[lon].ndim:
                return self._from_coordinates(by_name[lon], by_name[lat], WGS84)
        return None

    def _from_coordinates(self, xs: Any, ys: Any, crs: CRS) -> Georeference:
        indexes = np.unique(pixel_grid(self.width - 1, self.height - 1).astype(int), axis=0)
        at = {self._x: ("point", indexes[:, 0]), self._y: ("point", indexes[:, 1])}
        places = np.column_stack(
            [each.variable.isel(_variables(each, at)).values for each in (xs, ys)]
        ).astype(float)
        centres = np.column_stack([indexes + 0.5, np.ones(len(indexes))])
        if np.isfinite(places).all():
            fit = np.linalg.lstsq(centres, places)[0]
            pixel = np.hypot(*fit[:2].T).min()
            if np.abs(centres @ fit - places).max() < pixel / 10:
                return Georeference(crs, Affine(*fit.T.ravel()))
        points = [
            GroundControlPoint(row, column, x, y)
            for column, row, x, y in np.hstack([centres[:, :2], places]).tolist()
        ]
        return Georeference.from_control_points(points, crs, self.name)

    def _from_control_points(self, stored: Any, crs: CRS) -> Georeference:
        """rioxarray keeps them in the file's pixels, which the coordinates count if it has any."""
        features = (json.loads(stored) if isinstance(stored, str) else stored)["features"]
        pixels = np.array(
            [[each["properties"][key] for key in ("col", "row")] for each in features]
        )
        pixels = pixels.astype(float)
        if is_measurement(self._array.attrs) and np.array_equal(pixels, np.rint(pixels)):
            pixels += 0.5  # Sentinel-1 counts from the centre of the first pixel.
        for axis, dim in enumerate((self._x, self._y)):
            if dim not in self._array.coords:
                raise UserError(
                    f"{self.name}: has ground control points but no pixel coordinates, so it "
                    "cannot be placed once it is cut or changed. Give the file, with aoi=."
                )
            first, second = self._array[dim].values[:2]
            pixels[:, axis] = (pixels[:, axis] - first) / (second - first) + 0.5
        points = [
            GroundControlPoint(row, column, *each["geometry"]["coordinates"])
            for (column, row), each in zip(pixels.tolist(), features, strict=True)
        ]
        return Georeference.from_control_points(points, crs, self.name)

    def whole_file(self) -> Path | None:
        """The file that the array was opened from, if it has all of it and no map coordinates."""
        array, source = self._array, Path(self._array.encoding.get("source", ""))
        for dim in (self._x, self._y):
            centres = np.arange(array.sizes[dim]) + 0.5
            if dim in array.coords and not np.array_equal(array[dim].values, centres):
                return None
        is_image = source.suffix.lower() in IMAGE_SUFFIXES and source.is_file()
        if not is_image or {"xc", "lon", "longitude"} & set(array.coords):
            return None
        with closing(FileRaster(source)) as file:
            if (file.width, file.height) != (self.width, self.height):
                return None
            # With no coordinates, only its values can show that an array has been flipped.
            row = 0, self.height // 3, self.width, 1
            ours, theirs = self.read(*row)[:1], file.read(*row)
        return source if (np.isclose(ours, theirs) | np.isnan(ours)).all((1, 2)).any() else None


def _variables(coordinate: Any, indexers: dict[Any, Any]) -> dict[Any, Any]:
    """The indexers that a coordinate has dimensions for, in the form that picks single points."""
    from xarray import Variable

    return {dim: Variable(*indexers[dim]) for dim in coordinate.dims}
