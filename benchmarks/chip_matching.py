"""Find where chips were cut from some scenes, which labels those objects in the scenes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from sar_aircraft.imagery.model_input import load_grey
from sar_aircraft.labels.audit.links import group_numbers
from sar_aircraft.labels.audit.search import find_links
from sar_aircraft.labels.label_set import Box, LabelledObject, Sample
from sar_aircraft.structures.boxes import ious

# SAR-ACD's chips reach 0.93 or more in their own scenes, and under 0.8 anywhere else.
_LEAST_CORRELATION = 0.9
_SHRINK = 3


def matched_objects(
    chips: Sequence[Sample], scenes: Sequence[Path]
) -> Iterator[list[LabelledObject]]:
    """For each scene, the chips that it shows."""
    templates = _templates(chips)
    for path in scenes:
        pixels = _levels(load_grey(path))
        shrunk, objects = _shrunk(pixels), []
        for name, template in templates:
            box = _place(template, pixels, shrunk)
            if box and all(ious(np.array(box), np.array(o.box)) < 0.5 for o in objects):
                objects.append(LabelledObject(name, box))
        yield objects


def _templates(chips: Sequence[Sample]) -> list[tuple[str, np.ndarray]]:
    """One of each chip's copies: the one with most contrast and least saturation."""
    groups = group_numbers(len(chips), find_links(chips))
    pixels = [load_grey(chip.image) for chip in chips]
    quality = [each.std() * (1 - 5 * (each > 250).mean()) for each in pixels]
    best = {groups[index]: index for index in np.argsort(quality)}
    return [(chips[index].objects[0].name, _levels(pixels[index])) for index in best.values()]


def _levels(pixels: np.ndarray) -> np.ndarray:
    # The root keeps one bright scatterer from deciding the correlation.
    return np.sqrt(pixels, dtype=np.float32)


def _shrunk(pixels: np.ndarray) -> np.ndarray:
    return cv2.resize(pixels, None, fx=1 / _SHRINK, fy=1 / _SHRINK, interpolation=cv2.INTER_AREA)


def _place(template: np.ndarray, pixels: np.ndarray, shrunk: np.ndarray) -> Box | None:
    """Search the shrunk scene, then confirm the best place at full size, by its speckle."""
    height, width = template.shape
    if height > pixels.shape[0] or width > pixels.shape[1]:
        return None
    _, *corner = _best_match(shrunk, _shrunk(template))
    left, top = (max(_SHRINK * (start - 2), 0) for start in corner)
    window = pixels[top : top + height + 4 * _SHRINK, left : left + width + 4 * _SHRINK]
    correlation, x, y = _best_match(window, template)
    x, y = left + x, top + y
    return (x, y, x + width, y + height) if correlation >= _LEAST_CORRELATION else None


def _best_match(pixels: np.ndarray, template: np.ndarray) -> tuple[float, int, int]:
    _, best, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(pixels, template, cv2.TM_CCOEFF_NORMED))
    return best, x, y
