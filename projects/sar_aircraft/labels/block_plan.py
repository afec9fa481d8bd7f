"""Decide which scenes are split by blocks of ground, and how large those blocks are."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import shapely

from sar_aircraft.labels.blocks import LARGEST_BLOCK, SPLIT_MARK, GriddedScene, Tile
from sar_aircraft.labels.ground import connected, overlapping_pairs
from sar_aircraft.labels.label_set import SPLITS, Sample
from sar_aircraft.structures.boxes import box_centres, box_sizes

# With fewer places than this, whole images cannot fill the splits in their shares.
_ENOUGH_PLACES = 10
_SMALLEST_SCENE = 1024
_SMALLEST_BLOCK, _OBJECTS_ACROSS = 192, 4
_MOST_SHARE_IN_A_BLOCK = 1 / 24
# Neighbouring tiles of a mosaic share a seam, which does not make them one place.
_SEAM = 0.002
_DIVIDED = "divided_blocks"


def block_keys(splits: Mapping[str, Sequence[Sample]]) -> dict[str, list[int]]:
    """What a checkpoint stores to find the same blocks again, in any scene of their ground."""
    keys: dict[str, set[int]] = defaultdict(set)
    for name, samples in splits.items():
        for block in (s.block for s in samples if s.block and s.block.is_drawn):
            grid, tile = block.grid, Tile(*block.tile)
            keys[f"{name}_blocks"].add(tile.key(grid))
            keys[_DIVIDED].update(each.key(grid) for each in tile.ancestors())
    return {name: sorted(some) for name, some in keys.items()}


class BlockMemory:
    """The blocks that a checkpoint remembers, from its `block_keys`."""

    def __init__(self, remembered: Mapping[str, Sequence[int]]) -> None:
        self._divided = set(remembered.get(_DIVIDED, ()))
        self._splits = {
            key: name for name in reversed(SPLITS) for key in remembered.get(f"{name}_blocks", ())
        }

    def __bool__(self) -> bool:
        return bool(self._splits)

    def was_divided(self, grid: str, tile: Tile) -> bool:
        return tile.key(grid) in self._divided

    def split_of(self, grid: str, tile: Tile) -> str | None:
        keys = (each.key(grid) for each in (tile, *tile.ancestors()))
        return next((self._splits[key] for key in keys if key in self._splits), None)

    def knows(self, scene: GriddedScene) -> bool:
        def reaches_a_block(tile: Tile) -> bool:
            if self.was_divided(scene.grid, tile):
                inside = (t for t in tile.children() if scene.footprint.intersects(t.square))
                return any(map(reaches_a_block, inside))
            return bool(self.split_of(scene.grid, tile))

        return bool(self) and any(map(reaches_a_block, scene.tiles(scene.top_zoom)))


@dataclass
class BlockPlan:
    """The units that are assigned to splits: whole images, and blocks of the others."""

    units: list[Sample] = field(default_factory=list)
    with_gap: dict[str, Sample] = field(default_factory=dict)
    """Each block as it is held out. One that the gap leaves nothing of is missing."""
    same_ground: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), int))
    """Pairs of units that must stay in one split."""


def may_need_blocks(pool: Sequence[Sample]) -> bool:
    """False for a set of ordinary images, whose georeferencing then need not be read."""
    longest = max(max(sample.width, sample.height) for sample in pool)
    return longest > LARGEST_BLOCK or (len(pool) < 3 and longest >= _SMALLEST_SCENE)


def plan_blocks(
    pool: Sequence[Sample], memory: BlockMemory, is_remembered: Sequence[bool], *, cut: bool = True
) -> BlockPlan:
    """Cut the large places into blocks if there are few places, or if `memory` knows their blocks.

    Args:
        pool: The images to split.
        memory: The blocks of the checkpoint that is tested or started from.
        is_remembered: For each image, whether that checkpoint had it in a split.
        cut: False keeps every image whole, and only finds those that share ground.
    """
    scenes = [*map(GriddedScene, pool)]
    places = connected(len(scenes), _sharing_ground(scenes, [s.footprint for s in scenes]))
    is_known = np.array([*map(memory.knows, scenes)])
    stays_whole = np.array(is_remembered) & ~is_known
    count = places.max() + 1
    least = _SMALLEST_SCENE if count < 3 else LARGEST_BLOCK + 1
    is_cut = np.zeros(len(scenes), bool)
    for inside in (places == place for place in range(count if cut else 0)):
        is_wanted = count < _ENOUGH_PLACES and not stays_whole[inside].any()
        if is_known[inside].any() or (is_wanted and _extent([*compress(scenes, inside)]) >= least):
            is_cut |= inside & ~stays_whole

    plan, owners, grounds = BlockPlan(), [], []
    for scene in compress(scenes, ~is_cut):
        plan.units.append(scene.sample)
        owners.append(scene)
        grounds.append(scene.footprint)
    for region in _regions([*compress(scenes, is_cut)]):
        tiles = [*_tiles_of(region, memory)]
        squares = shapely.STRtree([tile.square for tile in tiles])
        for scene in region:
            own = [tiles[index] for index in sorted(squares.query(scene.footprint, "intersects"))]
            plan.with_gap |= {each.name: each for each in scene.blocks(own, SPLIT_MARK, gap=True)}
            for unit in scene.blocks(own, SPLIT_MARK):
                plan.units.append(unit)
                owners.append(scene)
                grounds.append(Tile(*unit.block.tile).square if unit.block else None)
    firsts: dict[object, int] = {}
    same_tile = [
        (firsts.setdefault((unit.block.grid, unit.block.tile), index), index)
        for index, unit in enumerate(plan.units)
        if unit.block
    ]
    plan.same_ground = np.array([*_sharing_ground(owners, grounds), *same_tile], int).reshape(-1, 2)
    return plan


def _sharing_ground(
    scenes: Sequence[GriddedScene], shapes: Sequence[shapely.Geometry], least_share: float = _SEAM
) -> np.ndarray:
    placed = np.flatnonzero([scene.is_on_earth for scene in scenes])
    return placed[overlapping_pairs(np.array(shapes, object)[placed], least_share)]


def _extent(scenes: Sequence[GriddedScene]) -> float:
    """The longer side in pixels of one image, or the side of the ground that several cover."""
    area = shapely.union_all([scene.footprint for scene in scenes]).area
    side = area**0.5 * min(scene.pixels_across for scene in scenes)
    return max(side, *(max(scene.sample.width, scene.sample.height) for scene in scenes))


def _regions(scenes: Sequence[GriddedScene]) -> list[list[GriddedScene]]:
    """Scenes that may reach into the same tile, and must therefore divide it alike."""
    grown = [scene.footprint.buffer(1.5 / 2**scene.top_zoom) for scene in scenes]
    numbers = connected(len(scenes), _sharing_ground(scenes, grown, 0)) if scenes else ()
    regions = defaultdict(list)
    for scene, number in zip(scenes, numbers, strict=True):
        regions[number if scene.is_on_earth else scene.grid].append(scene)
    return [*regions.values()]


def _tiles_of(region: Sequence[GriddedScene], memory: BlockMemory) -> Iterator[Tile]:
    """The largest tiles, divided where objects are dense, so that each split can get some.

    A tile with only a corner reviewed is divided too. A checkpoint would otherwise tie all the
    rest of it to one split, before anybody knows what it holds.
    """
    grid, zoom = region[0].grid, max(scene.top_zoom for scene in region)
    centres, smallest = [], 0.0
    for scene in region:
        boxes = scene.sample.boxes[[not found.crowd for found in scene.sample.objects]]
        if (area := scene.sample.reviewed_area) is not None:
            boxes = boxes[shapely.intersects_xy(area, box_centres(boxes))]
        centres.append(scene.to_grid(box_centres(boxes)))
        large = np.quantile(box_sizes(boxes).max(1), 0.9) if len(boxes) else 0
        side = max(_SMALLEST_BLOCK, _OBJECTS_ACROSS * large)
        smallest = max(smallest, side / scene.pixels_across)
    everything = np.concatenate(centres)
    most = max(1, _MOST_SHARE_IN_A_BLOCK * len(everything))
    covered = shapely.union_all([scene.footprint for scene in region])
    reviewed = shapely.union_all([scene.reviewed_ground for scene in region])

    def is_barely_reviewed(square: shapely.Polygon) -> bool:
        return 0 < (reviewed & square).area < (covered & square).area / 2

    def leaves(tile: Tile, points: np.ndarray) -> Iterator[Tile]:
        points = points[(np.floor(points * 2**tile.zoom) == tile[1:]).all(1)]
        may_divide = 0.5 / 2**tile.zoom >= smallest and not memory.split_of(grid, tile)
        if memory.was_divided(grid, tile) or (
            may_divide and (len(points) > most or is_barely_reviewed(tile.square))
        ):
            for child in tile.children():
                yield from leaves(child, points)
        else:
            yield tile

    for tile in sorted({tile for scene in region for tile in scene.tiles(zoom)}):
        yield from leaves(tile, everything)
