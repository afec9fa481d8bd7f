"""How the picture moved from one frame to the next."""

import cv2
import numpy as np

_WORKING_SIDE = 320
_CORNERS, _FEWEST_MATCHES = 120, 8
_STILL = np.eye(2, 3)


class CameraMotion:
    """Follows corners by optical flow, and fits a shift, turn and zoom to most of them."""

    def __init__(self) -> None:
        self._previous: np.ndarray | None = None

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """The 2x3 matrix that takes the last frame's points to this one's."""
        shrink = max(1, min(round(max(pixels.shape) / _WORKING_SIDE), min(pixels.shape[:2])))
        small = cv2.resize(pixels, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        small = small if small.ndim == 2 else cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
        previous, self._previous = self._previous, small
        # A low bar, or bright moving objects would be the only corners on dark ground.
        corners = (
            None if previous is None else cv2.goodFeaturesToTrack(previous, _CORNERS, 1e-5, 16)
        )
        if previous is None or corners is None:
            return _STILL
        moved, followed, _ = cv2.calcOpticalFlowPyrLK(
            previous, small, corners, corners.copy(), winSize=(15, 15), maxLevel=4
        )
        if (good := followed.ravel() == 1).sum() < _FEWEST_MATCHES:
            return _STILL
        matrix, agreeing = cv2.estimateAffinePartial2D(
            corners[good] + 0.5, moved[good] + 0.5, ransacReprojThreshold=1.0
        )
        if matrix is None or agreeing.sum() < _FEWEST_MATCHES:
            return _STILL
        return matrix * (1, 1, shrink)
