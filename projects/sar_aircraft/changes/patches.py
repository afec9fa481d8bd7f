"""North-up pictures of the ground from a date's scenes, and the shift between two dates' ground."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import shapely

from sar_aircraft.changes.observations import Observation, ObservedScene
from sar_aircraft.errors import UserError
from sar_aircraft.geo.georeference import Georeference, ground_steps, metres_per_degree
from sar_aircraft.imagery.products import find_products
from sar_aircraft.imagery.scene import Scene, resized
from sar_aircraft.imagery.scene_ref import SceneRef

_GROUND_SIDE, _MOST_PLACES = 256, 6
_SIGNIFICANT, _DISTINCT = 7.0, 0.7
_PEAK_RADIUS = 5


def patches_of(
    scenes: Sequence[ObservedScene], places: np.ndarray, metres: np.ndarray, side: int
) -> list[np.ndarray | None]:
    """A square of `side` px and `metres` around each place. None where no scene can be read."""
    patches: list[np.ndarray | None] = [None] * len(places)
    wanted = defaultdict(list)
    readable = [scene for scene in scenes if scene.source and scene.footprints]
    tree = shapely.STRtree([scene.ground for scene in readable])
    points = shapely.points(places)
    for at, number in tree.query_nearest(points, max_distance=0.01, all_matches=False).T.tolist():
        wanted[readable[number]].append(at)
    for observed, indexes in wanted.items():
        assert observed.source
        # The counts are still worth having when a scene is gone or damaged.
        with suppress(UserError), _open(observed.source) as scene:
            if georeference := scene.raster.georeference():
                if observed.is_at_sea_level:
                    georeference = georeference.at_sea_level()
                corners = _corners_in_pixels(georeference, places[indexes], metres[indexes])
                # A zip or a JPEG is read quickest from the top down.
                for at in np.argsort(corners[:, 0, 1]).tolist():
                    patches[indexes[at]] = _cut(scene, corners[at], side)
    return patches


def _open(scene: SceneRef) -> Scene:
    if isinstance(scene.source, Path):
        scene = replace(scene, source=find_products([scene.source])[0])
    return Scene(scene, 1)


def _corners_in_pixels(
    georeference: Georeference, places: np.ndarray, metres: np.ndarray
) -> np.ndarray:
    """(N, 4, 2): each square's corners, clockwise from the north-west."""
    half = metres[:, None] / 2 / metres_per_degree(places[:, 1])
    return georeference.pixels(
        places[:, None] + half[:, None] * [(-1, 1), (1, 1), (1, -1), (-1, -1)]
    )


def _cut(scene: Scene, corners: np.ndarray, side: int) -> np.ndarray | None:
    size = scene.width, scene.height
    low = np.floor(corners.min(0) - 1).clip(0, size).astype(int)
    extent = np.ceil(corners.max(0) + 1).clip(0, size).astype(int) - low
    if not extent.all():
        return None
    # Shrinking first averages the speckle, which interpolation alone would not.
    shrink = max(1.0, np.hypot(*(corners[1] - corners[0])) / side)
    small = np.maximum(1, np.rint(extent / shrink)).astype(int)
    pixels = resized(scene.read(*low.tolist(), *extent.tolist()), *small.tolist())
    seen = ((corners[:3] - low) * small / extent - 0.5).astype(np.float32)
    square = np.array([(0, 0), (side, 0), (side, side)], np.float32) - 0.5
    return cv2.warpAffine(pixels, cv2.getAffineTransform(seen, square), (side, side))


def ground_shift(
    first: Observation, second: Observation, largest: float, places: np.ndarray
) -> np.ndarray | None:
    """Metres east and north by which the ground around the places lies shifted in `second`.

    It is None where the ground does not tell, as on open sea or along one straight coast.
    """
    metres = max(3 * largest, 10 * float(np.nanmedian([*second.found.sides[:, 0], 30])))
    cells = np.floor(places * metres_per_degree(places[0, 1]) / metres)
    places = places[np.unique(cells, axis=0, return_index=True)[1]]
    places = places[:: -(-len(places) // _MOST_PLACES)]
    sides = np.full(len(places), metres)
    earlier, later = (patches_of(d.scenes, places, sides, _GROUND_SIDE) for d in (first, second))

    def spectrum_of(patch: np.ndarray, date: Observation, place: np.ndarray) -> np.ndarray:
        return np.fft.rfft2(_texture(patch, date, place, metres), (2 * _GROUND_SIDE,) * 2)

    spectrum = np.sum(
        [
            spectrum_of(before, first, place).conj() * spectrum_of(after, second, place)
            for place, before, after in zip(places, earlier, later, strict=True)
            if before is not None and after is not None
        ],
        axis=0,
    )
    if not spectrum.any():
        return None
    pixel = metres / _GROUND_SIDE
    reach = max(int(largest / pixel), 4 * _PEAK_RADIUS)
    lags = np.arange(-reach, reach + 1)
    fits = np.fft.irfft2(spectrum)[np.ix_(lags, lags)]
    peak = np.array(np.unravel_index(fits.argmax(), fits.shape))
    others = fits[np.hypot(*(np.indices(fits.shape) - peak[:, None, None])) > _PEAK_RADIUS]
    if fits.max() < _SIGNIFICANT * others.std() or others.max() > _DISTINCT * fits.max():
        return None
    step = lags[peak[::-1]] * (pixel, -pixel)
    return step if np.hypot(*step) <= largest else None


def _texture(patch: np.ndarray, date: Observation, place: np.ndarray, metres: float) -> np.ndarray:
    """The patch's fine contrast, which is zero on whatever may move and where there is no data."""
    is_ground = cv2.erode((patch > 0).astype(np.uint8), np.ones((3, 3)))
    pixel = metres / _GROUND_SIDE
    centres = np.column_stack(ground_steps(place, date.found.places)) / (pixel, -pixel)
    radii = 0.75 * np.nan_to_num(date.found.sides[:, 0], nan=30) / pixel + 2
    circles = np.column_stack([centres + _GROUND_SIDE / 2, radii])
    for x, y, radius in circles[np.abs(centres).max(1) < _GROUND_SIDE].astype(int).tolist():
        cv2.circle(is_ground, (x, y), radius, (0,), -1)
    weights = is_ground.astype(np.float32)
    levels = np.log1p(patch.astype(np.float32)) * weights

    def blurred(sigma: float) -> np.ndarray:
        total, count = (cv2.GaussianBlur(each, (0, 0), sigma) for each in (levels, weights))
        return total / np.maximum(count, 1e-3)

    return (blurred(0.8) - blurred(3)) * weights
