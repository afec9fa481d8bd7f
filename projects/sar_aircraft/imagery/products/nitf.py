"""SICD and SIDD. GDAL reads the NITF container, and SARkit has their sensor models."""

import base64
from collections.abc import Sequence
from contextlib import ExitStack, suppress

import numpy as np
from lxml import etree

from sar_aircraft.errors import UnsupportedError
from sar_aircraft.geo.georeference import Georeference, pixel_grid
from sar_aircraft.geo.xml_files import parse_xml, reading_metadata
from sar_aircraft.imagery.base import Band, ComplexRaster, Raster
from sar_aircraft.imagery.products.pages import with_pages
from sar_aircraft.imagery.raster import FileRaster


def open_nitf(file: FileRaster, opened: ExitStack) -> Raster:
    with reading_metadata(file.path):
        documents = _documents(file)
        # A SIDD also carries the metadata of the SICD that it was made from.
        root = documents.get("SIDD", documents.get("SICD"))
        if root is None:
            return with_pages(file, opened)
        if "SIDD" in documents:
            if root.findtext("{*}Display/{*}PixelType") == "MONO8LU":
                # GDAL takes the two bytes of this display table for red and green.
                file.palette, file.bands = None, [Band()]
            raster = with_pages(file, opened)
        elif file.page_count() > 1:
            raise UnsupportedError.of(
                file.name, "a SICD in several segments", "Cut out a part of under 10 GB with SarPy."
            )
        elif root.findtext("{*}ImageData/{*}PixelType") == "AMP8I_PHS8I":
            raster = _AmplitudeRaster(file, root)
        else:
            raster = ComplexRaster(file) if len(file.bands) == 2 else file
        raster.stated_georeference = _georeference(root, raster)
    return raster


def _documents(file: FileRaster) -> dict[str, etree._Element]:
    """The first XML document of each kind among the file's data extension segments."""
    listing = parse_xml(file.tags("xml:DES").get("xml:DES", "<des_list/>").encode())
    documents: dict[str, etree._Element] = {}
    for field in listing.iterfind("des/field[@name='DESDATA']"):
        with suppress(etree.XMLSyntaxError):  # A segment may hold anything.
            content = field.find("xml_content/*")
            is_parsed = content is not None
            text = (
                etree.tostring(content) if is_parsed else base64.b64decode(field.get("value", ""))
            )
            root = parse_xml(text)
            documents.setdefault(etree.QName(root).localname, root)
    return documents


class _AmplitudeRaster(ComplexRaster):
    """A SICD of 8-bit amplitude and phase, whose amplitude may go through a table."""

    def __init__(self, pair: FileRaster, root: etree._Element) -> None:
        super().__init__(pair)
        self.bands, self._table = [Band(unit="amplitude")], np.arange(256, dtype=np.float32)
        for entry in root.iterfind("{*}ImageData/{*}AmpTable/{*}Amplitude"):
            self._table[int(entry.get("index"))] = float(entry.text)

    def read(
        self, x: int, y: int, width: int, height: int, bands: Sequence[int] | None = None
    ) -> np.ndarray:
        return self._table[self._pair.read(x, y, width, height, [0])]


def _georeference(root: etree._Element, raster: Raster) -> Georeference | None:
    """By the sensor model. Where that fails, None leaves the corners in NITF's header in use."""
    from sarkit import sidd, wgs84

    pixels = pixel_grid(raster.width, raster.height)
    # Both formats count rows and then columns, from the centre of the first pixel.
    indexes = pixels[:, ::-1] - 0.5
    try:
        if etree.QName(root).localname == "SIDD":
            points = sidd.pixel_to_ecef(root.getroottree(), indexes)
        else:
            points = _sicd_to_ground(root, indexes)
    except AttributeError, KeyError, NotImplementedError, TypeError, ValueError:
        return None
    places = wgs84.cartesian_to_geodetic(points)[:, 1::-1]
    return (
        Georeference.from_places(pixels, places, raster.name) if np.isfinite(places).all() else None
    )


def _sicd_to_ground(root: etree._Element, indexes: np.ndarray) -> np.ndarray:
    """Earth-centred positions, at the height of the scene's centre point."""
    from sarkit import sicd

    version = etree.QName(root).namespace
    if version not in sicd.VERSION_INFO:  # The sensor model is the same in the versions between.
        root = parse_xml(etree.tostring(root).replace(version.encode(), b"urn:SICD:1.2.1"))
    tree = root.getroottree()
    first = [int(root.findtext(f"{{*}}ImageData/{{*}}First{axis}")) for axis in ("Row", "Col")]
    height = float(root.findtext("{*}GeoData/{*}SCP/{*}LLH/{*}HAE"))
    metres = sicd.rowcol_to_xrowycol(tree, indexes + first)
    return sicd.image_to_constant_hae_surface(tree, metres, height)[0]
