"""Simulated scenes as files: a labelled set, or one georeferenced scene.

Scores on them say nothing about real radar data.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import rasterio
from rasterio.windows import Window

from sar_aircraft import rotated
from sar_aircraft.errors import UserError
from sar_aircraft.files import atomic_folder, atomic_write
from sar_aircraft.labels.formats.xml import voc_document
from sar_aircraft.labels.label_set import IGNORED_NAMES, LabelledObject, Sample
from sar_aircraft.simulation.airport import simulate_airfield, simulate_airport
from sar_aircraft.simulation.scenes import SimulatedObject, SimulatedScene
from sar_aircraft.simulation.sea import simulate_sea
from sar_aircraft.simulation.storage import linear_picture, plain_picture

SIZE_LIMITS = (96, 8192)
_LARGEST_PIECE = 1024
_COUNTS_A_NOISE_FLOOR = 64


class _Kind(NamedTuple):
    usual_size: int
    usual_resolution: float
    resolutions: tuple[float, float]


_KINDS = {
    "easy": _Kind(256, 1.0, (0.1, 3)),
    "airport": _Kind(768, 0.5, (0.1, 3)),
    "sea": _Kind(512, 10.0, (0.5, 40)),
}


class Simulation(NamedTuple):
    """What `data simulate` is asked for."""

    scene: str
    size: int
    resolution: float
    seed: int

    @classmethod
    def checked(
        cls, scene: str, size: int | None, resolution: float | None, seed: int
    ) -> Simulation:
        kind = _KINDS[scene]
        size = kind.usual_size if size is None else size
        resolution = kind.usual_resolution if resolution is None else resolution
        if seed < 0 or not SIZE_LIMITS[0] <= size <= SIZE_LIMITS[1]:
            raise UserError(
                f"Expected a size from {SIZE_LIMITS[0]} to {SIZE_LIMITS[1]} px, and a seed that "
                "is not negative."
            )
        finest, coarsest = kind.resolutions
        if not finest <= resolution <= coarsest:
            raise UserError(
                f"--resolution {resolution:g}: {scene} scenes take {finest:g} to {coarsest:g} m."
            )
        return cls(scene, size, resolution, seed)

    def pieces(
        self, rng: np.random.Generator, aircraft: int
    ) -> Iterator[tuple[int, int, SimulatedScene]]:
        """A large scene is put together from squares, each given with its left and its top."""
        count = -(-self.size // _LARGEST_PIECE)
        side = -(-self.size // count)
        for row, column in np.ndindex(count, count):
            if self.scene == "easy":
                piece = simulate_airfield(rng, side, self.resolution, -(-aircraft // count**2))
            else:
                simulate = simulate_sea if self.scene == "sea" else simulate_airport
                piece = simulate(rng, side, self.resolution)
            yield column * side, row * side, piece

    def image(
        self, rng: np.random.Generator, aircraft: int
    ) -> tuple[np.ndarray, list[LabelledObject]]:
        """8-bit amplitude and its labels. An easy scene has up to so many `aircraft`."""
        pixels, objects = np.zeros((self.size, self.size), np.uint8), []
        for left, top, piece in self.pieces(rng, aircraft):
            amplitude = piece.amplitude[0, : self.size - top, : self.size - left]
            is_airport = self.scene == "airport"
            picture = linear_picture(rng, amplitude) if is_airport else plain_picture(amplitude)
            pixels[top:, left:][: len(picture), : picture.shape[1]] = picture
            objects += [_label(each, left, top, self.size) for each in piece.objects]
        return pixels, [
            each for each in objects if min(np.subtract(each.box[2:], each.box[:2])) > 0
        ]


def _label(found: SimulatedObject, left: int, top: int, size: int) -> LabelledObject:
    x1, y1, x2, y2 = np.rint(np.add(found.box, (left, top) * 2)).clip(0, size).tolist()
    outline = []
    if found.rotated:
        corners = rotated.corners_of(np.array(found.rotated)) + (left, top)
        outline.append(tuple(corners.ravel().round(1).tolist()))
    name = found.name if found.is_clear else IGNORED_NAMES[0]
    return LabelledObject(name, (x1, y1, x2, y2), outline=tuple(outline))


def simulate_scene(
    rng: np.random.Generator, size: int, aircraft: int
) -> tuple[np.ndarray, list[LabelledObject]]:
    """An easy scene with up to so many aircraft, and their labels."""
    return Simulation("easy", size, 1.0, 0).image(rng, aircraft)


def write_simulated_geotiff(
    path: Path,
    size: int | None = None,
    seed: int = 0,
    scene: str = "easy",
    resolution: float | None = None,
) -> None:
    """One 16-bit scene, in the open Atlantic so that nobody takes it for real."""
    simulation = Simulation.checked(scene, size, resolution, seed)
    if path.exists():
        raise UserError(f"{path}: exists already. Give a new name.")
    _, size, metres, _ = simulation
    grid = rasterio.Affine(metres, 0, 500_000, 0, -metres, 3_300_000)
    pieces = simulation.pieces(np.random.default_rng([seed, 0, 1]), 2 + size * size // 180**2)
    with (
        atomic_write(path) as scratch,
        rasterio.open(scratch, "w", "GTiff", size, size, 1, "EPSG:32624", grid, "uint16") as file,
    ):
        for left, top, piece in pieces:
            amplitude = piece.amplitude[0, : size - top, : size - left]
            counts = np.ceil(amplitude * _COUNTS_A_NOISE_FLOOR).clip(max=65535).astype(np.uint16)
            file.write(counts, 1, window=Window(left, top, *counts.shape[::-1]))


def write_simulated_set(
    folder: Path,
    images: int,
    size: int | None = None,
    seed: int = 0,
    scene: str = "easy",
    resolution: float | None = None,
) -> None:
    """Write scenes in SAR-AIRcraft-1.0's layout. Of easy ones, every tenth holds no aircraft."""
    simulation = Simulation.checked(scene, size, resolution, seed)
    if images < 1:
        raise UserError("Expected at least one image.")
    side = simulation.size

    def write(index: int) -> None:
        rng = np.random.default_rng([seed, index])
        count = int(rng.integers(1, 3 + side * side // 128**2)) if index % 10 != 9 else 0
        pixels, objects = simulation.image(rng, count)
        image = scratch / "JPEGImages" / f"simulated_{index:05d}.png"
        cv2.imencode(".png", pixels)[1].tofile(image)
        document = voc_document(image.name, Sample(image.name, image, side, side, tuple(objects)))
        (scratch / "Annotations" / f"{image.stem}.xml").write_bytes(document)

    with atomic_folder(folder) as scratch, ThreadPoolExecutor(2) as pool:
        for name in ("JPEGImages", "Annotations"):
            (scratch / name).mkdir()
        list(pool.map(write, range(images)))
