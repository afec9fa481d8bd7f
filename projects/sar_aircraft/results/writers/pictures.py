"""A scene's overview and chips, and the annotated PNG."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from sar_aircraft.fonts import legible_names
from sar_aircraft.imagery.chips import cut
from sar_aircraft.imagery.scene import Box, resized
from sar_aircraft.imagery.signature import SOFTWARE
from sar_aircraft.structures.boxes import box_sizes

if TYPE_CHECKING:
    from sar_aircraft.results.result import SceneResult

COLOURS = ("#ff5a5f", "#2ee6a6", "#4db8ff", "#ffd23f", "#d98cff", "#ff9f43", "#7dffea", "#ff8fc7")
CHIP_SIDE = 112
_PNG_SIDE = 8192
# Radar pictures are dark; this is for the eye only.
DISPLAY_CURVE = np.rint(255 * np.linspace(0, 1, 256) ** 0.7).astype(np.uint8)


def _strips(
    result: SceneResult, width: int, height: int, view: Box | None = None
) -> Iterator[np.ndarray]:
    with result.open_scene() as scene:
        yield from scene.strips(width, height, view=view)


def view_of(result: SceneResult, longest: int) -> Box:
    """What a picture shows: the whole scene, or only what was read if the whole would not fit."""
    size = result.width, result.height
    if result.windows is None or max(size) <= longest:
        return 0, 0, *size
    x1, y1 = result.windows[:, :2].min(0).clip(0).tolist()
    x2, y2 = result.windows[:, 2:].max(0).clip(0, size).tolist()
    return x1, y1, x2, y2


def overview(result: SceneResult, longest: int) -> np.ndarray:
    """A picture of `view_of`, with no side over `longest`."""
    x1, y1, x2, y2 = view = view_of(result, longest)
    factor = min(1, longest / max(x2 - x1, y2 - y1))
    width, height = (max(1, round(side * factor)) for side in (x2 - x1, y2 - y1))
    return cv2.LUT(np.concatenate(list(_strips(result, width, height, view))), DISPLAY_CURVE)


def chip_windows(boxes: np.ndarray) -> np.ndarray:
    """(x, y, side) of a square around each box, with some of its surroundings."""
    sides = np.ceil(np.maximum(box_sizes(boxes).max(1) * 1.5, 40))
    return np.column_stack([(boxes[:, :2] + boxes[:, 2:] - sides[:, None]) / 2, sides]).astype(int)


def chips(result: SceneResult, count: int) -> list[np.ndarray]:
    """The best `count` objects at full resolution, from one pass over the scene."""
    windows = chip_windows(result.boxes[:count])
    corners = np.hstack([windows[:, :2], windows[:, :2] + windows[:, 2:]])
    done = {
        index: cv2.LUT(resized(chip, CHIP_SIDE, CHIP_SIDE), DISPLAY_CURVE)
        for index, chip in cut(_strips(result, result.width, result.height), corners)
    }
    return [done[index] for index in range(len(windows))]


def annotated(result: SceneResult, longest: int, *, with_captions: bool = True) -> Image.Image:
    """The overview, with the boxes drawn on it."""
    picture = Image.fromarray(overview(result, longest)).convert("RGB")
    draw = ImageDraw.Draw(picture)
    names = legible_names(result.classes, 12) if with_captions else []
    left, top, right, _ = view_of(result, longest)
    outlines = (result.corners - (left, top)) * picture.width / (right - left)
    for corners, label, score in zip(outlines, result.labels, result.scores, strict=True):
        colour = COLOURS[label % len(COLOURS)]
        draw.line([*corners.ravel().tolist(), *corners[0].tolist()], colour, 2)
        if with_captions:
            (name, font), (x, y) = names[label], corners.min(0).tolist()
            corner = max(x, 0), max(y - font.size - 3, 0)
            text = f"{name} {score:.2f}"
            draw.text(corner, text, colour, font, stroke_width=1, stroke_fill="black")
    return picture


def write_png(result: SceneResult, path: Path) -> None:
    picture = annotated(result, _PNG_SIDE)
    signature = PngInfo()
    signature.add_text("Software", SOFTWARE)
    picture.save(path, "PNG", compress_level=1, pnginfo=signature)
