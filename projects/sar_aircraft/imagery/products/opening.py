"""From whatever the user gave to one raster."""

import os
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.io import DatasetReaderBase

from sar_aircraft.errors import UserError
from sar_aircraft.geo.gdal import IMAGE_SUFFIXES
from sar_aircraft.imagery.base import ArrayRaster, Raster
from sar_aircraft.imagery.in_memory import DataArrayRaster, DatasetRaster
from sar_aircraft.imagery.products.by_name import Preview
from sar_aircraft.imagery.products.files import open_file
from sar_aircraft.imagery.products.product import Product
from sar_aircraft.imagery.products.search import find_products, products_in
from sar_aircraft.imagery.products.sentinel1 import placed_if_sentinel1
from sar_aircraft.imagery.sources import require_no_metadata, require_no_remote_scene


def open_raster(source: Any) -> Raster:
    """Open an array, a DataArray, a rasterio dataset, an image file, or a product."""
    if isinstance(source, Raster):
        return source
    if hasattr(source, "dims"):
        if hasattr(source, "data_vars"):
            raise UserError('Found an xarray Dataset. Give one of its variables, as in data["VV"].')
        array = DataArrayRaster(source)
        if file := array.whole_file():  # It has its RPCs, and knows where its sea level is.
            with closing(open_raster(file)) as whole:
                array.stated_georeference = whole.georeference()
        return array
    if isinstance(source, DatasetReaderBase):
        return placed_if_sentinel1(DatasetRaster(source))
    if isinstance(source, np.ndarray):
        return ArrayRaster(source)
    if not isinstance(source, Product | str | os.PathLike):
        raise UserError(
            f"Found a {type(source).__name__}. Give a path, a NumPy array, a DataArray or an "
            "open rasterio dataset."
        )
    product = source if isinstance(source, Product) else _only_product(os.fspath(source))
    with ExitStack() as opened:
        if product.reader:
            raster = product.reader.open(product, opened)
        else:
            require_no_metadata(product.path)
            raster = open_file(product.images[0], opened)
        opened.pop_all()
    raster.name = str(product.path)
    return raster


def _only_product(source: str) -> Product:
    require_no_remote_scene(source)
    path = Path(source)
    if path.suffix.lower() in (".tif", ".tiff"):
        # Labels may have been drawn on a preview, so here it counts as a plain picture.
        matches = products_in(path.parent, [path.name])
        return next((each for each in matches if each.reader is not Preview), Product.of_file(path))
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return Product.of_file(path)
    product, *others = find_products([path])
    if others:
        raise UserError(
            f"{path}: holds {len(others) + 1} scenes. Give one of them, or use the detect command."
        )
    return product
