"""Rotated boxes: rows of (cx, cy, w, h, angle), in pixels and radians. The angle is defined here.

It runs from the x axis to the side w, clockwise on screen, where y points down:

      +--------> x        In the usual form w is the longer side, so that it lies along a
      | `.  ) angle       ship's or an aircraft's axis, and the angle is in [-pi/2, pi/2).
      |   `.
    y v     w
"""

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
