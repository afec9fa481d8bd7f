"""Products whose files lie side by side, and are known by their names."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

import numpy as np

from sar_aircraft.errors import UnsupportedError, UserError
from sar_aircraft.geo.locations import locate
from sar_aircraft.imagery.base import Raster
from sar_aircraft.imagery.products.files import open_polarisations
from sar_aircraft.imagery.products.naming import (
    POLARISATION,
    in_band_order,
    polarisation_of,
    split_polarisation,
)
from sar_aircraft.imagery.products.product import Match, Product, Reader
from sar_aircraft.imagery.raster import FileRaster

_DATE = re.compile(r"20\d\d-?[01]\d-?[0-3]\d.?\d\d-?\d\d")


class Preview(Reader):
    """Stands for a product of which only a preview, a mask or the like was given."""

    @classmethod
    def match(cls, folder: Path, names: Collection[str]) -> Iterator[Match]:
        beside = ("manifest.safe", "measurement", "imagery", "IMAGEDATA")
        if folder.name.lower() == "preview" and any((folder.parent / n).exists() for n in beside):
            yield Product(folder, (), reader=cls), list(names)

    @classmethod
    def open(cls, product: Product, opened: ExitStack) -> Raster:
        raise UserError(
            f"{product}: is a preview or another layer of a radar product, and not its image, so "
            "it is not searched. Give the whole product."
        )


class NamedFiles(Reader):
    """A subclass describes a delivery by regular expressions for the names of its files.

    Names whose groups join to the same text belong to one acquisition. In an expression, POL
    stands for a polarisation.
    """

    images: tuple[str, ...]
    """One expression for each form in which an acquisition is delivered, the best first."""
    previews: tuple[str, ...] = ()
    """The same for quick-looks, masks and other layers, which are never searched."""
    pairs_are_complex = False

    @classmethod
    def match(cls, folder: Path, names: Collection[str]) -> Iterator[Match]:
        ranks: dict[str, dict[str, int]] = defaultdict(dict)
        expressions = (*cls.images, *cls.previews)
        for name in filter(_compiled("|".join(expressions)).fullmatch, names):
            fits = enumerate(_compiled(each).fullmatch(name) for each in expressions)
            rank, found = next((rank, found) for rank, found in fits if found)
            ranks["".join(found.groups(""))][name] = rank
        for key, rank_of in ranks.items():
            best = min(rank_of.values())
            forms = sorted((name for name in rank_of if rank_of[name] == best), reverse=True)
            images = in_band_order(folder, {polarisation_of(n): n for n in forms}.values())
            reader = cls if best < len(cls.images) else Preview
            # Only a name that holds a time tells an acquisition from those in other folders.
            acquisition = key if _DATE.search(key) else ""
            yield Product(images[0], images, (), reader, acquisition, best), rank_of

    @classmethod
    def open(cls, product: Product, opened: ExitStack) -> Raster:
        unit = cls.unit(product.images[0].name)
        return open_polarisations(product, opened, unit, pairs_are_complex=cls.pairs_are_complex)

    @classmethod
    def unit(cls, name: str) -> str:
        """What an image of this name holds by the product's specification."""
        return ""


@cache
def _compiled(expression: str) -> re.Pattern[str]:
    return re.compile(expression.replace("POL", POLARISATION), re.IGNORECASE)


class Gaofen(NamedFiles):
    images = (r"(GF3.*_L[12].*)_POL((?:[_.-].*)?)\.tiff?", r"(GF3.*_L[12].*)\.tiff?")
    previews = (r"(GF3.*_L[12][a-z]?)_[AHVD]{2,4}(_L\d+)?(?:[._]thumb)?\.jpe?g",)
    pairs_are_complex = True


_RTC_LAYERS = r"(?:_(?:mask|BROWSE|rgb|dem|inc_map|ls_map|area))?\.(?:tif|png|h5)"


class Opera(NamedFiles):
    images = (r"(OPERA_L2_RTC-S1_.*)_POL((?:[_.-].*)?)\.tiff?",)
    previews = (rf"(OPERA_L2_RTC-S1_.*_v\d+\.\d+){_RTC_LAYERS}",)

    @classmethod
    def unit(cls, name: str) -> str:
        # A suffix that a user has added may mark a conversion.
        return "power" if split_polarisation(name)[2].lower() == ".tif" else ""


class Hyp3(NamedFiles):
    _STEM = r"(S1[A-D]_\w\w_\d{8}T\d{6}_\w{3}_RTC\d\d_\w_[gs][pad]\w{4}_\w{4})"
    images = (rf"{_STEM}_POL((?:[_.-].*)?)\.tiff?",)
    previews = (_STEM + _RTC_LAYERS,)

    @classmethod
    def unit(cls, name: str) -> str:
        # The second of the six letters of processing options gives the scale.
        scale = {"p": "power", "a": "amplitude", "d": "dB"}[name.split("_")[6][1].lower()]
        return scale if Opera.unit(name) else ""


class Capella(NamedFiles):
    _NAME = r"(CAPELLA_[A-Z0-9]+_[A-Z]+)_{}_POL(_\d+)_\d+{}"
    images = (
        _NAME.format("GEO", r"\.tiff?"),
        _NAME.format("GEC", r"\.tiff?"),
        _NAME.format("SIDD", r"\.ni?tf"),
        _NAME.format("SICD", r"\.ni?tf"),
        _NAME.format("SLC", r"\.tiff?"),
        _NAME.format("CSI", r"\.tiff?"),
        _NAME.format("CPHD", r"\.cphd"),
    )
    previews = (_NAME.format("[A-Z]+", r"(?:(?:_preview|_thumb)\.(?:tiff?|png|jpe?g)|\.png)"),)


class Umbra(NamedFiles):
    images = (
        r"(?:(.+)_GEC(?:_MM)?|(.+UMBRA-\d+)_MM)\.tiff?",
        r"(.+)(?<!CSI)_SIDD(?:_MM)?\.ni?tf",
        r"(.+)_SICD(?:_MM)?\.ni?tf",
        r"(.+)_CSI(?:[-_]TIFF?)?(?:_MM)?\.tiff?",
        r"(.+)_CSI[-_]SIDD(?:_MM)?\.ni?tf",
        r"(.+)_(?:CPHD|MM)\.cphd",
    )


class Iceye(NamedFiles):
    # The kind of product stands before the mode in older names, and last in newer ones.
    _NAME = r"(ICEYE_.*)_(?:{})(_[A-Z]+_\d+_\d+T\d+)?\.(?:{})"
    images = (
        _NAME.format("GRD", "tiff?"),
        _NAME.format("SLC", "tiff?"),
        _NAME.format("CSI", "tiff?"),
        _NAME.format("SLC", "h5"),
    )
    previews = (_NAME.format("GRD|SLC|CSI|VID|QUICKLOOK|QLK|THUMBNAIL|THM", "tiff?|png"),)


class Radarsat2(NamedFiles):
    images = (r"imagery_POL\.tiff?",)
    previews = (r"BrowseImage\.tiff?",)
    pairs_are_complex = True


class Alos(NamedFiles):
    """ALOS, ALOS-2, ALOS-4 and StriX, as GeoTIFF or in the CEOS format, which has no suffix."""

    _SCENE = r"((?:ALPSR|ALOS|STRIX)[\w-]+(?:\.\d[a-z_]*)?)"
    images = (rf"IMG-POL-{_SCENE}\.tiff?", rf"IMG-POL-{_SCENE}(?:-[FB]\d)?")
    previews = (rf"(?:BRS-|IMG-)?(?:POL-)?{_SCENE}(?:-[FB]\d)?\.(?:jpe?g|png)",)

    @classmethod
    def open(cls, product: Product, opened: ExitStack) -> Raster:
        # GDAL takes the place of level 1.1 from fields that only the detected levels have.
        if re.search(r"1\.[01][a-z_]*(-[FB]\d)?$", product.images[0].name, re.IGNORECASE):
            raise UnsupportedError.of(
                product,
                "a CEOS product of level 1.0 or 1.1",
                "Order level 1.5 or 2.1, or open this one in SNAP and save it as BEAM-DIMAP.",
            )
        return super().open(product, opened)


class Sentinel1Measurements(NamedFiles):
    """Files that were taken out of their SAFE folder."""

    images = (r"(s1[a-d]-\w+-grd)-POL((?:-\w+){4})-00\d(?:-cog)?\.tiff?",)


class Polarisations(NamedFiles):
    """Any other files that differ only in polarisation, if they are georeferenced alike."""

    @classmethod
    def match(cls, folder: Path, names: Collection[str]) -> Iterator[Match]:
        groups = defaultdict(list)
        for name in names:
            if name.lower().endswith((".tif", ".tiff", ".img")):
                groups[split_polarisation(name)[::2]].append(name)
        for group in groups.values():
            if len(group) > 1 and _share_a_grid(images := in_band_order(folder, group)):
                yield Product(images[0], images, reader=cls), group


def _share_a_grid(files: Collection[Path]) -> bool:
    grids = set()
    try:
        for file in files:
            with closing(FileRaster(locate(file))) as raster:
                if (georeference := raster.georeference()) is None:
                    return False
                corners = georeference.lonlat(np.array([(0, 0), (raster.width, raster.height)]))
                grids.add((raster.width, raster.height, *corners.round(6).ravel().tolist()))
    except UserError:
        return False
    return len(grids) == 1
