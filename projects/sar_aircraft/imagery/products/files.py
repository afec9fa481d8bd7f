"""One image file, opened by its format, and several such files as the bands of one scene."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from sar_aircraft.errors import UnsupportedError
from sar_aircraft.geo.locations import locate, open_zip
from sar_aircraft.imagery.base import Band, ComplexRaster, Raster, StackedRaster
from sar_aircraft.imagery.products.naming import polarisation_of
from sar_aircraft.imagery.products.pages import with_pages
from sar_aircraft.imagery.products.product import Product
from sar_aircraft.imagery.products.sentinel1 import placed_if_sentinel1
from sar_aircraft.imagery.products.snap import name_geotiff_bands
from sar_aircraft.imagery.raster import FileRaster
from sar_aircraft.imagery.value_kinds import stated_kind

HDF5_SUFFIXES = (".h5", ".hdf5", ".he5")


def open_file(path: Path, opened: ExitStack) -> Raster:
    """h5py and SARkit are imported only when needed, so that a plain image starts no slower."""
    file, suffix = locate(path), path.suffix.lower()
    if suffix in HDF5_SUFFIXES and file.is_file():
        from sar_aircraft.imagery.products.nisar import NisarRaster

        return opened.enter_context(closing(NisarRaster(file)))
    if suffix == ".zip" and path.is_file():
        open_zip(path)  # The search could not read it, and this says why.
    raster = opened.enter_context(closing(FileRaster(file)))
    if raster.dataset.driver == "NITF":
        from sar_aircraft.imagery.products.nitf import open_nitf

        return open_nitf(raster, opened)
    if raster.dataset.driver != "GTiff":
        return raster
    name_geotiff_bands(raster)
    return with_pages(placed_if_sentinel1(raster), opened)


def open_polarisations(
    product: Product, opened: ExitStack, unit: str = "", *, pairs_are_complex: bool = False
) -> Raster:
    """A band for each of the product's images. `unit` holds for those that state none."""
    _require_one_swath(product, [polarisation_of(image.name) for image in product.images])
    parts = []
    for image in product.images:
        part = open_file(image, opened)
        if pairs_are_complex and len(part.bands) == 2:
            part = ComplexRaster(part)
        if len(part.bands) == 1:
            (band,) = part.bands
            added = "" if polarisation_of(band.name) else polarisation_of(image.name)
            name = f"{band.name} {added}".strip()
            part.bands = [Band(name, band.unit if stated_kind(band) else unit)]
        parts.append(part)
    return parts[0] if len(parts) == 1 else StackedRaster(product.name, parts)


def _require_one_swath(product: Product, polarisations: Sequence[str]) -> None:
    if len(set(polarisations)) < len(polarisations):
        raise UnsupportedError.of(
            product,
            "a product with several beams or bursts for each polarisation",
            "Order a detected product, or merge this one in SNAP and save it as BEAM-DIMAP.",
        )
