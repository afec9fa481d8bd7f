"""What a simulation gives: an image and the objects in it."""

from typing import NamedTuple

import numpy as np

Box = tuple[float, float, float, float]


class SimulatedObject(NamedTuple):
    """All sizes are in pixels."""

    name: str
    box: Box
    """As a person would draw it: around the blur, and a little loose."""
    is_clear: bool = True
    """False if it is too faint, or too far outside the image, to be learnt or scored."""
    rotated: tuple[float, ...] = ()
    """For a ship, that box along its axis: (cx, cy, length, width, angle)."""
    hull: tuple[float, ...] = ()
    """For a ship, its true length and width."""


class Stand(NamedTuple):
    """A place that is free for an aircraft. Places are x + iy, in pixels."""

    nose: complex
    direction: complex
    """The unit vector from the nose to the tail."""


class SimulatedScene(NamedTuple):
    amplitude: np.ndarray
    """(bands, H, W), with the noise floor at 1 and no data at 0."""
    pixel_size: float
    objects: list[SimulatedObject]
    free_stands: tuple[Stand, ...] = ()
