"""Read windows of a large scene, whose gain is measured once for all of them."""

import os
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from rasterio import Affine

from sar_aircraft.imagery.scene_ref import SceneRef, Window

if TYPE_CHECKING:
    from sar_aircraft.imagery.scene import Scene

_BAND_ROWS = 64
# Threads ask for windows a little out of order, so these rows around a window are kept too.
_SPARE_ROWS = 512
_lock = threading.Lock()


def read_window(open_scene: Callable[..., Scene], scene: SceneRef, *settings: int) -> np.ndarray:
    """The pixels as uint8. `open_scene` is called with the whole scene and `settings`."""
    assert scene.window
    with _lock:
        # A forked worker must not share its parent's open file.
        version = scene.source.stat().st_mtime_ns, os.getpid()
        reader = _reader(open_scene, replace(scene, window=None), version, *settings)
        pixels = reader.read(scene.window)
    if (area := scene.window.area) is not None:
        from rasterio.features import geometry_mask

        pixels[geometry_mask([area], pixels.shape[:2], Affine.identity(), all_touched=True)] = 0
    return pixels


class _Reader:
    """Keeps a scene open, so that its gain is measured once for all its windows."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._bands: dict[int, np.ndarray] = {}

    def read(self, window: Window) -> np.ndarray:
        scene, (left, top, width, height, _) = self.scene, window
        if scene.raster.block[1] < scene.width:
            return scene.read(left, top, width, height)
        # The file is stored by rows, which each window along them would otherwise decode again.
        starts = range(top - top % _BAND_ROWS, top + height, _BAND_ROWS)
        near = range(starts.start - _SPARE_ROWS, starts.stop + _SPARE_ROWS)
        self._bands = {start: band for start, band in self._bands.items() if start in near}
        parts = []
        for start in starts:
            if start not in self._bands:
                rows = min(_BAND_ROWS, scene.height - start)
                self._bands[start] = scene.read(0, start, scene.width, rows)
            rows_wanted = slice(max(top - start, 0), top + height - start)
            parts.append(self._bands[start][rows_wanted, left : left + width])
        return np.concatenate(parts)


@lru_cache(maxsize=2)
def _reader(
    open_scene: Callable[..., Scene], scene: SceneRef, _version: object, *settings: int
) -> _Reader:
    return _Reader(open_scene(scene, *settings))
