"""Large scenes that are put together from labelled images, for the detection benchmarks."""

import itertools
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import rasterio
from PIL import Image
from rasterio.windows import Window

from sar_aircraft.labels.label_set import GroundTruth, Sample

PAVED_SIDE, SEA_SIDE = 8192, 12_288
_SHIPS, _SEA_LEVEL, _BORDER = 300, 18, 12
_SENTINEL_WIDTH, _SENTINEL_HEIGHT = 25_000, 17_000


def write_scene(path: Path, pixels: np.ndarray, side: int) -> Path:
    """A square GeoTIFF, with `pixels` repeated to fill it."""
    grid = rasterio.Affine(3, 0, 500_000, 0, -3, 4_000_000)
    if not path.exists():
        with rasterio.open(path, "w", "GTiff", side, side, 1, "EPSG:32650", grid, "uint8") as file:
            row = np.tile(pixels, (1, -(-side // pixels.shape[1])))[:, :side]
            for top in range(0, side, len(row)):
                file.write(row[: side - top], 1, Window(0, top, side, min(len(row), side - top)))
    return path


def grey(path: Path) -> np.ndarray:
    return np.array(Image.open(path).convert("L"))


def land_of(folder: Path) -> np.ndarray:
    """A row of squares from a folder's scenes."""
    return np.hstack([grey(path)[:600, :600] for path in sorted(folder.glob("*.tif"))])


def _moved(truth: GroundTruth, x: int, y: int) -> tuple[np.ndarray, ...]:
    turned = () if truth.rotated is None else (truth.rotated + (x, y, 0, 0, 0),)
    return (truth.boxes + (x, y, x, y), truth.labels, truth.crowd, *turned)


def _joined(truths: Sequence[tuple[np.ndarray, ...]]) -> GroundTruth:
    return GroundTruth(*map(np.concatenate, zip(*truths, strict=True)))


def pave(
    samples: Sequence[Sample], classes: Sequence[str], rotated: bool
) -> tuple[np.ndarray, GroundTruth]:
    """Images side by side in rows, over and over, with their labels."""
    scene, truths = np.zeros((PAVED_SIDE, PAVED_SIDE), np.uint8), []
    x = y = row_height = 0
    for sample in itertools.cycle(samples):
        if x + sample.width > PAVED_SIDE:
            x, y, row_height = 0, y + row_height, 0
        if y + sample.height > PAVED_SIDE:
            break
        scene[y : y + sample.height, x : x + sample.width] = grey(sample.image)
        truths.append(_moved(sample.truth(classes, rotated), x, y))
        x, row_height = x + sample.width, max(row_height, sample.height)
    return scene, _joined(truths)


def open_sea(
    samples: Sequence[Sample], classes: Sequence[str], rotated: bool, land: np.ndarray
) -> tuple[np.ndarray, GroundTruth]:
    """Simulated two-look sea with real ships pasted in. Its right eighth is real land."""
    rng, coast = np.random.default_rng(0), SEA_SIDE * 7 // 8
    wind = np.exp(rng.normal(0, 0.2, (24, 24))).astype(np.float32)
    wind = cv2.resize(wind, (SEA_SIDE, SEA_SIDE), interpolation=cv2.INTER_CUBIC)
    speckle = np.sqrt(rng.standard_gamma(2, (SEA_SIDE // 4, SEA_SIDE), np.float32) / 2)
    scene = cv2.convertScaleAbs(wind * np.tile(speckle, (4, 1)), alpha=_SEA_LEVEL)
    column = np.tile(land.T, (SEA_SIDE // land.shape[1] + 1, 3))
    scene[:, coast:] = column[:SEA_SIDE, : SEA_SIDE - coast]

    # One ship to a square, so that none touch.
    squares = rng.permutation(np.array([*np.ndindex(coast // 512, SEA_SIDE // 512)]))[:_SHIPS]
    truths = []
    for square, (chip, truth) in zip(
        squares, itertools.cycle(_lone_ships(samples, classes, rotated))
    ):
        x, y = 512 * square + rng.integers(512 - np.array(chip.shape[::-1]))
        ground = scene[y : y + len(chip), x : x + chip.shape[1]]
        rows, columns = (np.minimum(np.arange(n), np.arange(n)[::-1]) for n in chip.shape)
        share = (np.minimum.outer(rows, columns) / _BORDER).clip(max=1)
        ground[:] = np.maximum(ground, share * chip)
        truths.append(_moved(truth, x, y))
    return scene, _joined(truths)


def _lone_ships(
    samples: Sequence[Sample], classes: Sequence[str], rotated: bool
) -> list[tuple[np.ndarray, GroundTruth]]:
    """The ships with only dark water around them, each with its label in its own pixels."""
    ships = []
    for sample in samples:
        image, truth = grey(sample.image), sample.truth(classes, rotated)
        for index, box in enumerate(truth.boxes.astype(int)):
            x1, y1, x2, y2 = box + _BORDER * np.array([-1, -1, 1, 1])
            chip = image[max(y1, 0) : y2, max(x1, 0) : x2]
            if chip.shape == (y2 - y1, x2 - x1) and max(chip.shape) < 500:
                rim = np.concatenate([chip[0], chip[-1], chip[:, 0], chip[:, -1]])
                if np.quantile(rim, 0.95) < 5 * _SEA_LEVEL:
                    own = (part[index : index + 1] for part in _moved(truth, -x1, -y1))
                    ships.append((chip, GroundTruth(*own)))
    return ships


def write_sentinel1(path: Path, template: Path, pixels: np.ndarray) -> Path:
    """A zipped GRD product with a real one's metadata, and `pixels` repeated in both bands."""
    if path.exists():
        return path
    folder, rng = path.parent / template.name, np.random.default_rng(0)
    shutil.copytree(template, folder, ignore=shutil.ignore_patterns("*.tiff"), dirs_exist_ok=True)
    size = _SENTINEL_WIDTH, _SENTINEL_HEIGHT
    for annotation, gain in zip(sorted(folder.glob("annotation/*.xml")), (3, 7), strict=True):
        text = annotation.read_text()
        for key, length in zip(("numberOfSamples", "numberOfLines"), size, strict=True):
            start, end = text.index(f"<{key}>"), text.index(f"</{key}>")
            text = f"{text[:start]}<{key}>{length}{text[end:]}"
        annotation.write_text(text)
        image = folder / "measurement" / f"{annotation.stem}.tiff"
        low_bits = rng.integers(gain, size=(1000, size[0]), dtype=np.uint16)
        with rasterio.open(image, "w", "GTiff", *size, 1, dtype="uint16", blockysize=1) as file:
            for top in range(0, size[1], 1000):
                rows = pixels[np.arange(top, top + 1000) % len(pixels)]
                # Mirrored, so that no row repeats itself within the reach of the compression.
                rows = np.hstack([rows, rows[:, ::-1], rows[::-1]])[:, : size[0]]
                file.write(rows * np.uint16(gain) + low_bits, 1, Window(0, top, size[0], 1000))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for file in sorted(folder.rglob("*")):
            archive.write(file, file.relative_to(folder.parent))
    shutil.rmtree(folder)
    return path
