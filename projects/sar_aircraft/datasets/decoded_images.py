"""Whole training images, kept on disk once they have been decoded."""

import hashlib
import os
import shutil
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from sar_aircraft.datasets.image_cache import CACHE_FILES

_BYTES_LEFT_FREE = 4 * 2**30
_SHAPE_BYTES = 12


class DecodedImages:
    """A folder with a file for each image, which whichever process first needs it writes.

    Loader workers and the ranks of a run share the folder. The system keeps as much of it in
    memory as it can spare, so no process grows with the data set. When the disk is nearly full,
    further images are decoded each time, so that there is still room for checkpoints.

    Args:
        parent: Where the folder goes. The folder is deleted with this object.
    """

    def __init__(self, parent: Path) -> None:
        self.folder = parent / CACHE_FILES.replace("*", "whole")
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)

    def get(self, key: str, decode: Callable[[], np.ndarray]) -> np.ndarray:
        """The uint8 image that `decode` gives. `key` must name everything that decides it."""
        path = self.folder / hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()
        with suppress(OSError, ValueError):  # The file is not there yet, or was cut short.
            return _read(path)
        image = decode()
        with suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(self.folder).free > _BYTES_LEFT_FREE:
                _write(image, path)
        return image


def _write(image: np.ndarray, path: Path) -> None:
    channels = np.atleast_3d(image).shape[2]
    # Radar images are mostly grey, even for a model that takes three channels.
    if channels == 3 and np.array_equal(cv2.cvtColor(image[..., 0], cv2.COLOR_GRAY2RGB), image):
        image = image[..., 0]
    scratch = path.with_suffix(f".{os.urandom(4).hex()}")
    with scratch.open("wb") as file:
        file.write(np.array([*image.shape[:2], channels], np.int32).data)
        file.write(np.ascontiguousarray(image).data)
    scratch.replace(path)


def _read(path: Path) -> np.ndarray:
    data = np.fromfile(path, np.uint8)
    height, width, channels = data[:_SHAPE_BYTES].view(np.int32).tolist()
    image = data[_SHAPE_BYTES:].reshape(height, width, -1)
    if channels == 1:
        return image[..., 0]
    return image if image.shape[2] == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
