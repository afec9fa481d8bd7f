"""One listing of a data set's folder, and the search for an image by its name."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache, cached_property
from pathlib import Path, PurePosixPath, PureWindowsPath

from sar_aircraft.imagery.products import Product, products_in
from sar_aircraft.imagery.raster import IMAGE_SUFFIXES
from sar_aircraft.imagery.signature import is_drawn_by_us
from sar_aircraft.labels.formats.naming import (
    IMAGE_WORD,
    LABEL_FOLDER,
    PREDICTION_FOLDER,
    names_only_a_split,
    path_words,
    shared_length,
    split_named_in,
)
from sar_aircraft.labels.problems import LabelError, Place

# Beyond this, only the images in a folder of the same name or parent are compared.
_MANY_NAMESAKES = 16
# Such files are never part of a scene, and are too many to offer to the readers of products.
_PLAIN_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".txt", ".xml", ".json")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise LabelError(Place(path), "not UTF-8 text. Save it as UTF-8.") from error


def read_lines(path: Path) -> list[tuple[Place, str]]:
    """The lines that are not blank."""
    lines = enumerate(read_text(path).split("\n"), 1)
    return [(Place(path, number), line.strip()) for number, line in lines if line.strip()]


def read_start(path: Path, count: int = 4096) -> str:
    """The start of a file, to tell its format by. A file that cannot be opened has none."""
    try:
        with path.open("rb", buffering=0) as file:
            return file.read(count).decode("utf-8-sig", "replace").replace("\r", "\n").strip()
    except OSError:
        return "\0"


def file_holds(path: Path, pattern: re.Pattern[bytes]) -> bool:
    """For JSON, whose keys may come in any order, so that its start does not tell its format."""
    return path.is_file() and bool(pattern.search(path.read_bytes()))


def listed_stem(line: str) -> str:
    entry = PureWindowsPath(line)
    endings = {".xml", ".txt", ".json", *IMAGE_SUFFIXES}
    return entry.stem if entry.suffix.lower() in endings else entry.name


def are_copies(first: Path, second: Path) -> bool:
    return first.is_file() and second.is_file() and filecmp.cmp(first, second, shallow=False)


class Layout:
    """The files of a data set.

    Args:
        root: The set's folder.
        chosen: The one folder or file to take labels from, where a set has several kinds.
    """

    def __init__(self, root: Path, chosen: Path | None = None) -> None:
        self.root, self.chosen = root, chosen
        self.kept_sizes: dict[str, list[int]] = {}
        """The sizes of absent images, by their name without its extension."""
        self.kept_images: Container[str] = ()
        """The images that `data convert` kept fields for. Their labels are in stored pixels."""
        self.images: dict[Path, dict[str, list[Path]]] = {}
        """By folder, then by name without the extension. A product is listed by its path."""
        self.products: dict[Path, Product] = {}
        """The scenes that are more than an image file, by their paths."""
        self.folders: list[Path] = []
        self._by_suffix: dict[str, dict[Path, list[Path]]] = defaultdict(dict)
        self.words: Callable[[Path], tuple[str, ...]] = cache(lambda p: path_words(self.parts(p)))
        self._distance = cache(self._measure_distance)
        for folder, subfolders, names in os.walk(root, followlinks=True):
            here = Path(folder)
            real = here.resolve()
            self.folders.append(here)
            subfolders[:] = sorted(
                name
                for name in subfolders
                # A link to a folder above would be walked without end.
                if not name.startswith((".", "__MACOSX"))
                and not real.is_relative_to((here / name).resolve())
            )
            names = sorted(name for name in names if not name.startswith("."))
            for name in names:
                path = here / name
                suffix = path.suffix.lower()
                self._by_suffix[suffix].setdefault(here, []).append(path)
                if suffix in IMAGE_SUFFIXES:
                    self.images.setdefault(here, {}).setdefault(path.stem, []).append(path)
            offered = [name for name in names if not name.lower().endswith(_PLAIN_SUFFIXES)]
            for product in products_in(here, [*offered, *subfolders]):
                is_picture = product.path.suffix.lower() in IMAGE_SUFFIXES
                if len(product.images) > (1 if is_picture else 0) and product.path.exists():
                    self.products[product.path] = product
            # A product's own folders hold metadata and previews, which are no labels or images.
            subfolders[:] = [
                n for n in subfolders if self.products.keys().isdisjoint((here, here / n))
            ]
        self._list_products()

    def _list_products(self) -> None:
        """A product gives way to a TIFF of its name, which somebody made from it to label."""
        paths = [path for path in self.products if path.suffix.lower() not in IMAGE_SUFFIXES]
        stems = {path.stem for path in paths}
        namesakes = [path for path in self.files(".tif", ".tiff") if path.stem in stems]
        taken = {path.stem for path in namesakes if not is_drawn_by_us(path)}
        for path in (path for path in paths if path.stem not in taken):
            folder = path if path == self.root else path.parent
            self.images.setdefault(folder, {}).setdefault(path.stem, []).append(path)

    def files(self, *suffixes: str) -> list[Path]:
        return [p for suffix in suffixes for ps in self._by_suffix[suffix].values() for p in ps]

    def candidates(self, suffix: str) -> dict[Path, list[Path]]:
        """The files that labels may be taken from, by folder."""
        by_folder, chosen = self._by_suffix[suffix], self.chosen
        if chosen is None:
            return by_folder
        if chosen.is_file():
            return {chosen.parent: [chosen]} if chosen.suffix.lower() == suffix else {}
        return {folder: ps for folder, ps in by_folder.items() if folder.is_relative_to(chosen)}

    def parts(self, path: Path) -> tuple[str, ...]:
        return path.parts[len(self.root.parts) :]

    def is_label_folder(self, folder: Path) -> bool:
        return bool(self.chosen) or any(map(LABEL_FOLDER.fullmatch, self.parts(folder)))

    def holds_predictions(self, folder: Path) -> bool:
        return any(map(PREDICTION_FOLDER.fullmatch, self.parts(folder)))

    def splits_named(self, folders: Iterable[Path]) -> dict[Path, str | None]:
        """The split that each folder's path names, if any.

        A folder that holds them all, such as `ship_test_v2`, is the name of the set. It counts as
        a split only if its name says nothing else.
        """
        paths = {folder: self.parts(folder) for folder in folders}
        shared = shared_length(paths.values())
        return {
            folder: split_named_in([*filter(names_only_a_split, parts[:shared]), *parts[shared:]])
            for folder, parts in paths.items()
        }

    def has_image_named(self, name: str) -> bool:
        """Whether some image has this name, with or without its extension."""
        return bool(self._index.get(self._stem_and_suffix(name.casefold())[0]))

    def _stem_and_suffix(self, name: str) -> tuple[str, str]:
        stem, _, ending = name.rpartition(".")
        has_suffix = f".{ending}" in self._suffixes and stem in self._index
        return (stem, f".{ending}") if has_suffix else (name, "")

    @cached_property
    def _suffixes(self) -> frozenset[str]:
        return IMAGE_SUFFIXES | {path.suffix.lower() for path in self.products}

    def find_image(
        self, name: str, near: Path, place: Place, *, in_any_split: bool = False
    ) -> Path | None:
        """The image of this name whose folder is most like the folder `near`.

        `name` may have folders and an extension, or neither. Another split's folder is passed over,
        because splits often number their images alike. A tie between different images is an error.
        """
        found = self._images_named(name, near)
        ranks = {image: self._distance(near, image.parent) for image in found}
        if not in_any_split:
            ranks = {image: rank for image, rank in ranks.items() if not rank[0]}
        if len(ranks) < 2:
            return next(iter(ranks), None)
        least = min(ranks.values())
        tied = [image for image, rank in ranks.items() if rank == least]
        tied = [image for image in tied if name.endswith((image.stem, image.name))] or tied
        if len(tied) > 1:  # The label file may state the extension.
            start = read_start(place.file)
            tied = [image for image in tied if image.name in start] or tied
        for other in tied[1:]:
            if other.parent == tied[0].parent or not are_copies(tied[0], other):
                raise LabelError(place, f"fits both {tied[0]} and {other}. Keep one of them.")
        return tied[0]

    def _images_named(self, name: str, near: Path) -> Sequence[Path]:
        *folders, last = name.replace("\\", "/").casefold().split("/")
        stem, suffix = self._stem_and_suffix(last)
        found = self._index.get(stem, ())
        if len(found) < 2:
            return found
        if folders and (in_folder := self._index.get((stem, folders[-1]))):
            tail = PurePosixPath(*folders, last).as_posix()
            found = [p for p in in_folder if p.as_posix().casefold().endswith(tail)] or in_folder
        elif mirrored := self._index.get((stem, self.words(near))):
            found = mirrored if any(p.name.lower().endswith(suffix) for p in mirrored) else found
        elif len(found) > _MANY_NAMESAKES:
            keys = (stem, near.name.casefold()), (stem, near.parent)
            found = next(filter(None, map(self._index.get, keys)), found)
        # A label that fits both a product and a picture was drawn on the picture.
        suffixes = {suffix} if suffix else IMAGE_SUFFIXES
        return [image for image in found if image.suffix.lower() in suffixes] or found

    @cached_property
    def _index(self) -> dict[object, list[Path]]:
        """Images by name, and also by name and folder, as a name may recur in every folder."""
        index: dict[object, list[Path]] = {}
        for folder, by_stem in self.images.items():
            words, folder_name, parent = self.words(folder), folder.name.casefold(), folder.parent
            for stem, images in by_stem.items():
                name = stem.casefold()
                for key in (name, (name, words), (name, folder_name), (name, parent)):
                    index.setdefault(key, []).extend(images)
        return index

    def _measure_distance(self, near: Path, folder: Path) -> tuple[int, ...]:
        """How unlike two folders are. The first number says whether they name different splits."""
        paths = self.parts(near), self.parts(folder)
        shared = shared_length(paths)
        ours, theirs = (split_named_in(parts[shared:]) for parts in paths)
        return (
            bool(ours and theirs and ours != theirs),
            self.holds_predictions(folder),
            self.words(near) != self.words(folder),
            ours != theirs,
            len({*self.words(near)} ^ {*self.words(folder)}),
            folder != near,
            not any(map(IMAGE_WORD.search, paths[1][shared:])),
        )
