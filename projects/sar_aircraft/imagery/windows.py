"""A part of a large image that is read like an image of its own, under the whole image's gain."""

import os
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from rasterio import Affine

if TYPE_CHECKING:
    from shapely import Geometry

    from sar_aircraft.imagery.products import Product
    from sar_aircraft.imagery.scene import Scene

_BAND_ROWS = 64
# Threads ask for windows a little out of order, so these rows around a window are kept too.
_SPARE_ROWS = 512
_lock = threading.Lock()


class Window(NamedTuple):
    image: Path | Product
    left: int
    top: int
    width: int
    height: int
    area: Geometry | None = None
    """In the window's own pixels. All that lies outside it is black."""

    def read(self, open_scene: Callable[..., Scene], *settings: Any) -> np.ndarray:
        """The pixels as uint8. `open_scene` is called with the image and `settings`."""
        hashable = (tuple(each) if isinstance(each, list) else each for each in settings)
        with _lock:
            # A forked worker must not share its parent's open file.
            version = self.image.stat().st_mtime_ns, os.getpid()
            pixels = _reader(open_scene, self.image, version, *hashable).read(self)
        if self.area is not None:
            from rasterio.features import geometry_mask

            shape, unmoved = pixels.shape[:2], Affine.identity()
            pixels[geometry_mask([self.area], shape, unmoved, all_touched=True)] = 0
        return pixels


class _Reader:
    """Keeps a scene open, so that its gain is measured once for all its windows."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._bands: dict[int, np.ndarray] = {}

    def read(self, window: Window) -> np.ndarray:
        scene, (_, left, top, width, height, _) = self.scene, window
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
    open_scene: Callable[..., Scene], image: Path | Product, _version: object, *settings: Any
) -> _Reader:
    return _Reader(open_scene(image, *settings))
