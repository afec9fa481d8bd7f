"""The geometry of crops: which part of an image a cell of a canvas shows, and where boxes land."""

from typing import NamedTuple

import numpy as np

from sar_aircraft.structures.boxes import box_centres, box_sizes


class Crops(NamedTuple):
    """What each cell of a batch shows."""

    images: np.ndarray
    subjects: np.ndarray
    """A box that must be in view, in the cached image's pixels."""
    affines: np.ndarray
    """The 2x2 matrix that takes directions in the image to directions on the canvas."""

    def joined(self, other: Crops) -> Crops:
        return Crops(*map(np.concatenate, zip(self, other, strict=True)))

    def take(self, which: np.ndarray | slice) -> Crops:
        return Crops(*(column[which] for column in self))

    def origins(self, cells: np.ndarray, limits: np.ndarray, chance: np.ndarray) -> np.ndarray:
        """The point of the image that lands on the top left corner of each (width, height) cell.

        `chance`, from 0 to 1, places the subject in its cell. `limits` are the images' sizes.
        """
        back = np.linalg.inv(self.affines)
        slack = cells - transformed_sizes(box_sizes(self.subjects), self.affines)
        centres = box_centres(self.subjects) + apply(back, (chance - 0.5) * slack)
        reach = apply(np.abs(back), cells / 2)
        # A slanted cell may run past the edge: moving it in could lose the subject.
        is_square = (np.abs(self.affines).min(2) < 1e-9).all(1, keepdims=True)
        centres = np.where(
            is_square, centres.clip(reach, np.maximum(limits - reach, reach)), centres
        )
        # Whole pixels, so that a crop which is not resized is an exact copy.
        return np.rint(centres - apply(back, cells / 2))


def apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices * vectors[..., None, :]).sum(-1)


def transformed_sizes(sizes: np.ndarray, affines: np.ndarray) -> np.ndarray:
    """Of the ellipse in each box. The box around the turned corners would be far too loose."""
    return np.sqrt(apply(affines**2, sizes**2))


def transformed_boxes(boxes: np.ndarray, origins: np.ndarray, affines: np.ndarray) -> np.ndarray:
    centres = apply(affines, box_centres(boxes) - origins)
    halves = transformed_sizes(box_sizes(boxes), affines) / 2
    return np.hstack([centres - halves, centres + halves])
