"""Run a network over a scene's tiles: all of them, or only those on the ground to be searched."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import islice, product
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from rasterio import features
from shapely import Geometry
from shapely.geometry import shape

from sar_aircraft.geo.polygons import merged
from sar_aircraft.imagery.chips import cut
from sar_aircraft.imagery.overview import SHRINK, overview_of
from sar_aircraft.imagery.scene import Scene
from sar_aircraft.inference import tiling
from sar_aircraft.inference.backends import Backend
from sar_aircraft.inference.prefetch import map_ahead, read_ahead
from sar_aircraft.inference.pyramid import SHARED_RANGE, Overview, across_levels
from sar_aircraft.inference.screening import detect_screened
from sar_aircraft.inference.tiling import Tile
from sar_aircraft.metadata import ModelMetadata
from sar_aircraft.structures.boxes import Detections, box_sizes
from sar_aircraft.structures.calibration import calibrated, least_estimate
from sar_aircraft.structures.nms import VOTING_SCORE, weighted_nms

Progress = Callable[[int, int], None]
"""Told the tiles done, and their number."""

_BAND_BYTES = 2**27
# Filters and resampling look this many of the scene's pixels beyond a window.
_REACH = 16
# In a smaller image, screening would save a few milliseconds at most.
_FEWEST_TO_SCREEN = 2**20


class ValidPixels:
    """A coarse map of where the tiles had data, for a scene of `size` in the model's pixels."""

    _MOST_CELLS = 1024

    def __init__(self, size: tuple[int, int]) -> None:
        self._size = size
        fitting = (cell for cell in (4, 8, 16) if max(size) <= cell * self._MOST_CELLS)
        self._cell = next(fitting, tiling.STRIDE)
        self._mask = np.zeros([-(-side // self._cell) for side in size[::-1]], np.uint8)

    def add(self, pixels: np.ndarray, left: int, top: int) -> None:
        cell = self._cell
        mask = self._mask[top // cell :, left // cell :]
        # Every fourth row is enough to tell speckle from no data.
        rows = pixels[::4, :, 0]
        rows = rows.reshape(-1, cell // 4, rows.shape[1]).max(1)
        seen = cv2.dilate(rows, np.ones((1, cell), np.uint8), anchor=(0, 0))[:, ::cell]
        seen = seen[: mask.shape[0], : mask.shape[1]]
        mask[: seen.shape[0], : seen.shape[1]] |= seen > 0

    def outline(self, width: int, height: int) -> Geometry:
        """In the pixels of the scene, which has this size. It errs on the inside."""
        frame = shapely.box(0, 0, width, height)
        if self._mask.all():
            return frame
        # Dark ground can round to zero, so small gaps are closed.
        gap = np.ones((tiling.STRIDE // self._cell | 1,) * 2, np.uint8)
        mask = cv2.erode(cv2.morphologyEx(self._mask, cv2.MORPH_CLOSE, gap), np.ones((3, 3)))
        cells = merged(shape(outline) for outline, _ in features.shapes(mask, mask > 0))
        scale = self._cell * np.divide((width, height), self._size)
        return merged([shapely.transform(cells.simplify(0.9), lambda xy: xy * scale) & frame])


class _Piece(NamedTuple):
    tile: Tile
    pixels: np.ndarray | None
    """None where the tile has no data."""
    to_screen: np.ndarray | None
    """The tile's overview, or None to search all of it."""


class Scan(NamedTuple):
    """One pass over a scene that is resampled to `size`."""

    scene: Scene
    size: tuple[int, int]
    metadata: ModelMetadata
    tile: int
    ground: Geometry | None
    """The scene's pixels that are to be searched. None is all of them."""
    screened: bool = True
    """Whether to skip the ground that the model's screen calls empty."""
    metres: float | None = None
    """The side of one of the model's pixels, where known."""

    def run(
        self,
        backend: Backend,
        min_score: float,
        valid: ValidPixels | None = None,
        progress: Progress | None = None,
    ) -> Detections:
        """The objects from `min_score` up, after NMS, in the model's pixels."""
        metadata = self.metadata
        if self.scene.cell:
            scale = np.sqrt(np.prod(self.size) / self.scene.width / self.scene.height)
            self.scene.cell = metadata.model_input.cell(scale)
        least = least_estimate(min_score, metadata.calibration)
        longest = metadata.coverage.largest_object
        if metadata.overview_from:
            longest = min(longest, SHARED_RANGE * metadata.overview_from)
        overlap = tiling.overlap_for(longest)
        tallest = _BAND_BYTES // (self.size[0] * metadata.model_input.channels)
        across = tiling.plan_spans(self.size[0], self.tile, overlap)
        down = tiling.plan_spans(self.size[1], min(self.tile, tallest), overlap)
        tiles = [Tile(columns, rows) for rows in down for columns in across]
        if self.ground is None:
            source = self._every_tile(across, down)
        else:
            factors = np.divide(self.size, (self.scene.width, self.scene.height))
            ground = shapely.transform(self.ground, lambda xy: xy * factors)
            tiles = tiling.tiles_on(ground, tiles, overlap)
            source = self._only(tiles, factors)

        overview = None
        if 0 < metadata.overview_from <= max(self.size):
            overview = Overview(self.size, metadata.model_input.channels)
        pieces = self._pieces(
            source, self.screened and bool(backend.screen), overview, overlap, valid
        )
        search = partial(self._search, backend, min(least, VOTING_SCORE))
        if tiles[1:] and backend.streams > 1:
            results = map_ahead(search, pieces, backend.streams)
        else:
            results = (search(piece) for piece in pieces)
        with closing(source), closing(results):
            parts = []
            for part in islice(results, len(tiles)):
                parts.append(part)
                if progress:
                    progress(len(parts), len(tiles))
            found = self._merged(parts, least)
            # Most of the overview's boxes are small, and merging them would be wasted.
            shortest = metadata.overview_from / SHARED_RANGE / SHRINK
            parts = [part[box_sizes(part.boxes).max(1) >= shortest] for part in results]
        if overview:
            coarse = self._merged(parts, least).scaled(np.full(2, SHRINK))
            found = across_levels(found, coarse, metadata)
        found = calibrated(found, metadata.calibration, self.metres)
        return found[found.scores >= min_score]

    def _pieces(
        self,
        source: Iterable[tuple[Tile, np.ndarray]],
        may_screen: bool,
        overview: Overview | None,
        overlap: int,
        valid: ValidPixels | None,
    ) -> Iterator[_Piece]:
        """The scene's tiles, and then those of the overview that they fill in."""

        def screens(size: Sequence[int]) -> bool:
            return may_screen and size[0] * size[1] >= _FEWEST_TO_SCREEN

        for tile, pixels in source:
            left, top, _, _ = tile.window
            inside = pixels[: self.size[1] - top, : self.size[0] - left]
            if not (inside[::64].any() or inside.any()):  # A few rows nearly always settle it.
                yield _Piece(tile, None, None)
                continue
            small = overview_of(pixels) if screens(self.size) or overview else pixels
            yield _Piece(tile, pixels, small if screens(self.size) else None)
            if overview:
                overview.add(small, left, top)
            if valid:
                valid.add(pixels, left, top)
        if overview:
            size = overview.pixels.shape[:2]
            for rows, columns in product(*(tiling.plan_spans(n, self.tile, overlap) for n in size)):
                pixels = overview.pixels[rows.start : rows.stop, columns.start : columns.stop]
                to_screen = overview_of(pixels) if screens(size) else None
                yield _Piece(Tile(columns, rows), pixels, to_screen)

    def _search(self, backend: Backend, lowest: float, piece: _Piece) -> Detections:
        tile, pixels, to_screen = piece
        if pixels is None:
            return Detections.joined([], 4 + self.metadata.rotated)
        if to_screen is None or backend.screen is None:
            found = backend(pixels, lowest)
        else:
            passing = backend.screen(to_screen) >= 0
            found = detect_screened(backend, pixels, passing, lowest, self.metadata)
        found = found.shifted(tile.columns.start, tile.rows.start)
        return found[tiling.in_core(found.boxes, *tile)]

    def _merged(self, parts: list[Detections], min_score: float) -> Detections:
        model = self.metadata
        found = Detections.joined(parts, 4 + model.rotated)
        return weighted_nms(
            found, model.iou_threshold, min_score, model.shared_score, model.box_voting
        )

    def _strips(self) -> Iterator[np.ndarray]:
        return self.scene.strips(*self.size, self.metadata.model_input.filtered)

    def _every_tile(
        self, across: list[tiling.Span], down: list[tiling.Span]
    ) -> Generator[tuple[Tile, np.ndarray]]:
        padding = self.metadata.model_input.padding
        bands = tiling.bands(self._strips(), down, across[-1].stop, padding)
        with closing(read_ahead(bands) if len(down) > 1 else bands) as ready:
            for rows, band in zip(down, ready, strict=True):
                for columns in across:
                    yield Tile(columns, rows), band[:, columns.start : columns.stop]

    def _only(self, tiles: list[Tile], factors: np.ndarray) -> Generator[tuple[Tile, np.ndarray]]:
        windows = np.array([tile.window for tile in tiles]).reshape(-1, 4)
        reach = np.array([-_REACH, -_REACH, _REACH, _REACH])
        self.scene.windows = (windows / np.tile(factors, 2) + reach).astype(int)
        pieces = cut(map(np.atleast_3d, self._strips()), windows)
        with closing(read_ahead(pieces)) as ready:
            for index, pixels in ready:
                left, top = windows[index, :2]
                padding = self.metadata.model_input.padding
                pixels[self.size[1] - top :] = pixels[:, self.size[0] - left :] = padding
                yield tiles[index], pixels
