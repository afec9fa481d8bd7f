"""Rotated targets for objects that have only an upright label."""

import cv2
import numpy as np

from sar_aircraft import rotated


def fit_rotated(image: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """For each upright box, a rotated box with that envelope, along the bright pixels in it."""
    return np.array([_fit(image, box) for box in boxes]).reshape(-1, 5)


def _fit(image: np.ndarray, box: np.ndarray) -> np.ndarray:
    (x1, y1), (x2, y2) = np.floor(box[:2]).clip(0).astype(int), np.ceil(box[2:]).astype(int)
    patch = np.atleast_3d(image[y1:y2, x1:x2]).mean(2, dtype=np.float32)
    if min(patch.shape) < 2 or not np.ptp(patch):
        return rotated.from_upright(box)
    moments = cv2.moments((patch - patch.mean()).clip(min=0))
    spread = np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]])
    variances, axes = np.linalg.eigh(spread)
    breadth = np.sqrt(max(variances[0], 1e-9) / max(variances[1], 1e-9))
    angle = np.arctan2(axes[1, 1], axes[0, 1])

    # A rectangle inside the box has one free corner: it lies on the top edge, `along` from the
    # middle. The opposite corner mirrors it, and the other two lie as far from the centre.
    half_width, half_height = (box[2:] - box[:2]) / 2
    swap = half_width > half_height
    short, long = sorted((half_width, half_height))
    along = np.linspace(-short, short, 41)[1:-1]
    other = np.sqrt(along**2 + long**2 - short**2)
    first = np.column_stack([np.tile(along, 2), np.full(2 * len(along), long)])
    second = np.column_stack([np.full(len(first), short), np.concatenate([other, -other])])
    sides = np.stack([first - second, first + second], 1)[..., :: -1 if swap else 1]
    shapes = np.column_stack(
        [
            np.tile((box[:2] + box[2:]) / 2, (len(sides), 1)),
            np.linalg.norm(sides, axis=2),
            np.arctan2(sides[:, 0, 1], sides[:, 0, 0]),
        ]
    )
    shapes = rotated.in_usual_form(shapes)
    length = np.hypot(half_width, half_height) * 2 / np.hypot(1, breadth)
    wanted = np.array([*shapes[0, :2], length, length * breadth, angle])
    return shapes[rotated.ious(shapes, wanted).argmax()]
