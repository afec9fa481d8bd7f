"""The scenes among files, folders and zips, each with the files that belong to it."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from sar_aircraft.errors import UnsupportedError, UserError
from sar_aircraft.geo.gdal import IMAGE_SUFFIXES
from sar_aircraft.geo.locations import first_bytes, folder_at, locate, open_zip
from sar_aircraft.imagery.products.by_name import Preview
from sar_aircraft.imagery.products.others import MISSIONS, is_image, previews_among
from sar_aircraft.imagery.products.product import Product
from sar_aircraft.imagery.products.registry import READERS
from sar_aircraft.imagery.side_cars import side_car_names
from sar_aircraft.imagery.sources import METADATA_NAME

_Found = tuple[Product, list[Path]]
"""A scene, and all the files and folders that are part of it."""


def find_products(inputs: Sequence[Path]) -> list[Product]:
    """The scenes in the order given. A file that cannot be read is listed, and fails on opening."""
    order = {path: number for number, path in enumerate(dict.fromkeys(map(_image_of, inputs)))}
    by_folder = defaultdict(list)
    for path in order:
        by_folder[path.parent].append(path)
    found: list[tuple[int, Product]] = []
    taken: set[Path] = set()
    # A shell's wildcard gives a product's parts one by one, so inputs are matched by folder.
    for folder in sorted(by_folder, key=lambda folder: len(folder.parts)):
        if taken.isdisjoint((folder, *folder.parents)):
            given = [path for path in by_folder[folder] if path not in taken]
            for product, parts in _among_inputs(folder, given):
                taken.update(parts)
                leads = (path for part in parts for path in (part, *part.parents))
                found.append((min(order[path] for path in leads if path in order), product))
    found.sort(key=lambda each: (each[0], each[1].path))
    products = list({product.path: product for _, product in found}.values())
    return _best_of_each_acquisition(_without_unpacked_zips(products))


def products_in(folder: Path, names: Collection[str]) -> list[Product]:
    """The scenes among some entries of one folder, without a search of its subfolders."""
    found = [product for product, _ in _matched(folder, names)[0]]
    for name in (name for name in names if name.lower().endswith(".zip")):
        found += filter(_is_radar_product, _in_zip(folder / name))
    return found


def _matched(folder: Path, names: Iterable[str]) -> tuple[list[_Found], list[str]]:
    """The scenes among a folder's entries, and the names that are part of none."""
    found, left = [], dict.fromkeys(names)
    for reader in READERS:
        for product, parts in list(reader.match(folder, left)):
            found.append((product, [folder / name for name in parts]))
            for name in parts:
                left.pop(name, None)
    images = dict.fromkeys(name for name in left if is_image(folder, name, left))
    previews = previews_among(images, [product.name for product, _ in found])
    by_name = {name: [folder / name] for name in images if name not in previews}
    found += [(Product.of_file(parts[0]), parts) for parts in by_name.values()]
    by_name |= {product.name: parts for product, parts in found} if previews else {}
    for preview, owner in previews.items():
        by_name[owner].append(folder / preview)
    return found, [name for name in left if name not in images]


def _among_inputs(folder: Path, given: list[Path]) -> Iterator[_Found]:
    found, left = _matched(folder, [path.name for path in given])
    yield from found
    images = (image for product, _ in found for image in product.images) if left else ()
    side_cars = {name for image in images for name in side_car_names(image)}
    has_product = any(product.reader for product, _ in found)
    unclaimed = set(left) - side_cars
    for path in (path for path in given if path.name in unclaimed):
        if path.is_dir():
            inside = list(_in_folder(path, {path.resolve()}))
        elif path.suffix.lower() == ".zip" and path.is_file():
            inside = [(product, [path]) for product in _in_zip(path)]
            names = () if inside else open_zip(path).root.namelist()
            if any(name.lower().endswith(".zip") for name in names):
                raise UnsupportedError.of(path, "a zip inside a zip", "Unpack the outer one.")
        elif has_product and METADATA_NAME.fullmatch(path.name):
            continue
        else:
            inside = [(Product.of_file(path), [path])]
        if not inside and not (has_product and path.is_dir()):
            raise UserError(
                f"{path}: holds no image ({', '.join(sorted(IMAGE_SUFFIXES))}) and no radar "
                "product. Give a video by its own name."
            )
        yield from inside


def _image_of(path: Path) -> Path:
    """ENVI's and SNAP's headers stand for the image or the folder that they describe."""
    suffixes = {".hdr": ("", ".img", ".dat", ".bin", ".bsq"), ".dim": (".data",)}
    images = map(path.with_suffix, suffixes.get(path.suffix.lower(), ()))
    path = next((image for image in images if image.exists()), path)
    return path if path.name else path.absolute()


def _in_folder(folder: Path, searched: set[Path]) -> Iterator[_Found]:
    """`searched` holds the real paths of the folders that the search covers already."""
    entries = {each.name: each for each in folder_at(folder).iterdir()}
    names = sorted(name for name in entries if not name.startswith((".", "__MACOSX")))
    found, left = _matched(folder, names)
    yield from found
    for name in left:
        path = folder / name
        if path.is_symlink() and path.is_dir():
            target = path.resolve()
            if any(target.is_relative_to(s) or s.is_relative_to(target) for s in searched):
                continue
            searched.add(target)
        if entries[name].is_dir():
            yield from _in_folder(path, searched)
        elif path.suffix.lower() == ".zip" and path.is_file():
            yield from ((each, [path]) for each in _in_zip(path) if _is_radar_product(each))


def _in_zip(path: Path) -> list[Product]:
    try:
        open_zip(path)
    except UserError:
        return [Product.of_file(path)]
    products = _best_of_each_acquisition([product for product, _ in _in_folder(path, set())])
    return [replace(products[0], path=path)] if len(products) == 1 else products


def _is_radar_product(product: Product) -> bool:
    """Whether a zip that lies in a folder is a delivery, and not some archive of pictures."""
    if product.reader or MISSIONS.match(product.name):
        return True
    return product.images[0].suffix.lower() not in (*IMAGE_SUFFIXES, ".zip")


def _without_unpacked_zips(products: list[Product]) -> list[Product]:
    """A zip that has been unpacked beside itself counts once."""

    def names(product: Product) -> tuple[str, ...]:
        return tuple(image.name for image in product.images)

    def start(product: Product) -> bytes:
        image = locate(product.images[0])
        return first_bytes(image, 2**20) if image.is_file() else b""

    zipped: list[Product] = []
    unpacked: dict[tuple[str, ...], list[Product]] = defaultdict(list)
    for product in (product for product in products if product.images):
        is_unpacked = isinstance(locate(product.images[0]), Path)
        (unpacked[names(product)] if is_unpacked else zipped).append(product)
    repeats = {each for each in zipped if start(each) in map(start, unpacked[names(each)])}
    return [product for product in products if product not in repeats]


def _best_of_each_acquisition(products: list[Product]) -> list[Product]:
    """Capella, for one, delivers each form of an acquisition in a folder of its own."""
    worst_first = sorted(products, key=lambda product: -product.rank)
    best = {product.acquisition: product for product in worst_first if product.acquisition}
    kept = []
    for product in products:
        if product.rank == (chosen := best.get(product.acquisition, product)).rank:
            kept.append(product)
        elif product.reader is not Preview:
            logging.getLogger(__name__).warning(
                "%s: is the same acquisition as %s, and is left out.", product, chosen
            )
    return kept
