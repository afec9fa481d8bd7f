"""Rotated boxes: rows of (cx, cy, w, h, angle), in pixels and radians. The angle is defined here.

It runs from the x axis to the side w, clockwise on screen, where y points down:

      +--------> x        In the usual form w is the longer side, so that it lies along a
      | `.  ) angle       ship's or an aircraft's axis, and the angle is in [-pi/2, pi/2).
      |   `.
    y v     w
"""

from typing import Any

import cv2
import numpy as np

_UNIT_CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


def corners_of(boxes: np.ndarray) -> np.ndarray:
    """(..., 4, 2), clockwise on screen."""
    along, across = np.moveaxis(_UNIT_CORNERS * boxes[..., None, 2:4], -1, 0)
    cos, sin = np.cos(boxes[..., 4:]), np.sin(boxes[..., 4:])
    turned = np.stack([along * cos - across * sin, along * sin + across * cos], axis=-1)
    return boxes[..., None, :2] + turned


def in_usual_form(boxes: np.ndarray) -> np.ndarray:
    sides = boxes[..., 2:4]
    swap = sides[..., :1] < sides[..., 1:]
    angles = (boxes[..., 4:] + swap * np.pi / 2 + np.pi / 2) % np.pi - np.pi / 2
    return np.concatenate([boxes[..., :2], np.where(swap, sides[..., ::-1], sides), angles], -1)


def enclosing_box(points: np.ndarray) -> np.ndarray:
    """The smallest rotated box around (N, 2) points."""
    origin = points.mean(0)
    # Read from its corners, because OpenCV has changed its own angle twice.
    corners = cv2.boxPoints(cv2.minAreaRect((points - origin).astype(np.float32))).astype(float)
    along, across = sorted(np.diff(corners[:3], axis=0), key=np.linalg.norm, reverse=True)
    sides = np.linalg.norm([along, across], axis=1)
    box = [*origin + corners.mean(0), *sides, np.arctan2(along[1], along[0])]
    return in_usual_form(np.array(box))


def from_upright(boxes: np.ndarray) -> np.ndarray:
    low, high = boxes[..., :2], boxes[..., 2:]
    return in_usual_form(np.concatenate([(low + high) / 2, high - low, 0 * low[..., :1]], -1))


def envelopes(boxes: np.ndarray) -> np.ndarray:
    """The upright (x1, y1, x2, y2) around each."""
    cos, sin = np.abs(np.cos(boxes[..., 4:])), np.abs(np.sin(boxes[..., 4:]))
    halves = (boxes[..., 2:4] * cos + boxes[..., 3:1:-1] * sin) / 2
    return np.concatenate([boxes[..., :2] - halves, boxes[..., :2] + halves], -1)


def transformed(
    boxes: np.ndarray, matrices: np.ndarray, shifts: np.ndarray | float = 0
) -> np.ndarray:
    """After points go to `matrices` @ point + `shifts`. An uneven stretch keeps the area right."""
    directions = np.stack([np.cos(boxes[..., 4]), np.sin(boxes[..., 4])], -1)
    x, y = np.moveaxis((matrices * directions[..., None, :]).sum(-1), -1, 0)
    growth = np.hypot(x, y)
    across = boxes[..., 3] * np.abs(np.linalg.det(matrices)) / growth
    centres = (matrices * boxes[..., None, :2]).sum(-1) + shifts
    shapes = np.stack([boxes[..., 2] * growth, across, np.arctan2(y, x)], -1)
    return in_usual_form(np.concatenate([centres, shapes], -1))


def ious(first: Any, second: Any, xp: Any = np) -> Any:
    """The two broadcast. With `xp=torch` this takes tensors, and has gradients.

    In the first box's frame, pressing the second's outline into the first leaves a path around
    exactly what they share. So its area is a sum over four edges, with no polygon to build.
    """
    cos, sin = xp.cos(first[..., 4:]), xp.sin(first[..., 4:])
    right, down = second[..., :1] - first[..., :1], second[..., 1:2] - first[..., 1:2]
    turn = second[..., 4:] - first[..., 4:]
    along, across = second[..., 2:3] / 2, second[..., 3:4] / 2
    # Of each edge of the second box: where it starts, and how far it goes.
    x, step_x = _edges(right * cos + down * sin, along * xp.cos(turn), -across * xp.sin(turn), xp)
    y, step_y = _edges(down * cos - right * sin, along * xp.sin(turn), across * xp.cos(turn), xp)
    half_width, half_height = first[..., 2:3] / 2, first[..., 3:4] / 2

    start, end = (share.clip(0, 1) for share in _crossings(y, step_y, half_height, xp))
    bends = (share.clip(start, end) for share in _crossings(x, step_x, half_width, xp))
    shares = (start, *bends, end)
    pressed = [(x + share * step_x).clip(-half_width, half_width) for share in shares]
    strips = sum((shares[i + 1] - shares[i]) * (pressed[i] + pressed[i + 1]) for i in range(3))
    areas = first[..., 2] * first[..., 3], second[..., 2] * second[..., 3]
    shared = xp.minimum((strips * step_y).sum(-1).clip(min=0) / 2, xp.minimum(*areas))
    return shared / (areas[0] + areas[1] - shared).clip(min=1e-12)


def _edges(centre: Any, along: Any, across: Any, xp: Any) -> tuple[Any, Any]:
    corners = [centre - along - across, centre + along - across]
    corners += [centre + along + across, centre - along + across]
    starts = xp.concatenate(corners, -1)
    return starts, xp.concatenate([*corners[1:], corners[0]], -1) - starts


def _crossings(start: Any, step: Any, half: Any, xp: Any) -> tuple[Any, Any]:
    """At what shares of its length an edge enters and leaves the band from -half to half."""
    step = xp.where(xp.abs(step) < 1e-9, 1e-9, step)
    middle, reach = -start / step, half / xp.abs(step)
    return middle - reach, middle + reach


def aligned_with(boxes: np.ndarray, models: np.ndarray) -> np.ndarray:
    """The same boxes, written with the angle nearest their models', so that a mean makes sense."""
    quarters = np.rint((models[..., 4:] - boxes[..., 4:]) / (np.pi / 2))
    sides = np.where(quarters % 2, boxes[..., 3:1:-1], boxes[..., 2:4])
    return np.concatenate([boxes[..., :2], sides, boxes[..., 4:] + quarters * np.pi / 2], -1)
