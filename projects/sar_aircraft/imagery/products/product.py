"""A product, and what a reader of one kind of product has to do."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sar_aircraft.geo.locations import file_on_disk, locate
from sar_aircraft.imagery.base import Raster
from sar_aircraft.imagery.side_cars import side_car_names


@dataclass(frozen=True)
class Product:
    """The files of one scene. Their paths may lead into a zip."""

    path: Path
    """What the scene is known by: its file, its folder or its zip."""
    images: tuple[Path, ...]
    metadata: tuple[Path, ...] = ()
    reader: type[Reader] | None = None
    """None for an image file that is no product."""
    acquisition: str = ""
    """What the products of one acquisition share, where their names tell it."""
    rank: int = 0
    """Of the products of one acquisition, the one with the lowest rank is searched."""

    @classmethod
    def of_file(cls, path: Path) -> Product:
        return cls(path, (path,))

    @property
    def name(self) -> str:
        return self.path.name

    def __str__(self) -> str:
        return str(self.path)

    def stat(self) -> os.stat_result:
        """The status of the file that holds its first image."""
        return file_on_disk(locate(self.images[0])).stat()

    def files_on_disk(self) -> list[Path]:
        """Every file whose content can change the scene's pixels or its place."""
        beside = [image.parent / name for image in self.images for name in side_car_names(image)]
        files = {file_on_disk(locate(path)) for path in (*self.images, *self.metadata)}
        return sorted(file for file in files.union(beside) if file.is_file())


Match = tuple[Product, Iterable[str]]
"""A product, and the names of all the files and folders that are part of it."""


class Reader:
    """Finds and opens one kind of product. `registry.READERS` lists every reader."""

    @classmethod
    def match(cls, folder: Path, names: Collection[str]) -> Iterator[Match]:
        """The products among the entries of a folder that no earlier reader has taken."""
        raise NotImplementedError

    @classmethod
    def open(cls, product: Product, opened: ExitStack) -> Raster:
        """Files that it opens are added to `opened`, which closes them if it fails."""
        raise NotImplementedError
