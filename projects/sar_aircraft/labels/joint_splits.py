"""Split several data sets so that none trains on what another holds out."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from sar_aircraft.files import content_key
from sar_aircraft.labels.audit.pixels import pixels_key
from sar_aircraft.labels.audit.search import find_links
from sar_aircraft.labels.block_plan import block_keys, may_need_blocks
from sar_aircraft.labels.blocks import EARTH, GriddedScene, Tile
from sar_aircraft.labels.ground import overlapping_pairs
from sar_aircraft.labels.label_set import SPLITS, LabelSet, Sample
from sar_aircraft.labels.splits import Members, Split, make_splits

MOST_PIXELS = 600_000_000
"""The pixels that are searched for copies and crops. Beyond that, the largest sets are not."""

_PROBES = 16
# Neighbouring tiles share a seam, which is no leak.
_LEAST_SHARE = 0.002


class _Image(NamedTuple):
    set_index: int
    split: str
    sample: Sample


Pair = tuple[_Image, _Image]


def split_together(
    sets: Sequence[LabelSet],
    seed: int,
    remembered: Members | None = None,
) -> list[dict[str, Split]]:
    """Each set's splits. Ground or an image that an earlier set has goes to the same split.

    The sets that come with their splits go first. `without_leaks` settles what conflicts remain.

    Args:
        sets: The data sets.
        seed: Chooses the assignment.
        remembered: A checkpoint's `members`. Its images and blocks keep their splits.
    """
    pairs = shared_images(sets)
    done: dict[int, dict[str, Split]] = {}
    for index in sorted(range(len(sets)), key=lambda n: "val" not in sets[n].splits):
        labels = sets[index]
        memory: dict[str, list[int]] = defaultdict(list)
        known = [_taken_sides(labels, index, pairs, done)]
        if labels.format == "map" or may_need_blocks(labels.samples):
            known += [block_keys({n: s.samples for n, s in each.items()}) for each in done.values()]
        for name, keys in (item for members in known for item in members.items()):
            # A set with a test split of its own draws only a validation split.
            memory[name.replace("test", "val") if "test" in labels.splits else name] += keys
        for name, keys in (remembered or {}).items():
            memory[name] += keys
        done[index] = make_splits(labels, seed, memory, split_new=True)
    return without_leaks([done[index] for index in range(len(sets))], pairs)


def shared_images(sets: Sequence[LabelSet]) -> list[Pair]:
    """The whole images that show the same as one of another set."""
    images = [_Image(n, "", sample) for n, each in enumerate(sets) for sample in each.samples]
    return _shared(images) if sets[1:] else []


def _taken_sides(
    labels: LabelSet, index: int, pairs: Sequence[Pair], done: Mapping[int, Mapping[str, Split]]
) -> Members:
    """The keys of a set's images, by the split in which an earlier set has the same, whole."""
    sides = {
        (number, sample.name): name
        for number, splits in done.items()
        for name, split in splits.items()
        for sample in split.samples
    }
    keys = defaultdict(list)
    for ours, theirs in pairs:
        if ours.set_index == index and (side := sides.get((theirs.set_index, theirs.sample.name))):
            keys[side].append(content_key(ours.sample.image))
    return keys


def without_leaks(
    sets: Sequence[Mapping[str, Split]], pairs: Sequence[Pair]
) -> list[dict[str, Split]]:
    """The splits, less training images that another set holds out. See `shared_images`."""
    suspects = {(image.set_index, image.sample.name) for image, _ in pairs}
    images = [
        _Image(index, name, sample)
        for index, splits in enumerate(sets)
        for name in SPLITS
        for sample in (splits[name].samples if name in splits else ())
        if (index, sample.scene_name) in suspects
    ]
    leaking = defaultdict(set)
    for ours, theirs in _shared(images):
        if ours.split == "train" != theirs.split:
            leaking[ours.set_index].add(ours.sample.name)
    kept = [dict(splits) for splits in sets]
    for index, names in leaking.items():
        train = sets[index]["train"]
        kept[index]["train"] = replace(
            train,
            origin=f"{train.origin}, less {len(names)} that another set holds out",
            samples=[sample for sample in train.samples if sample.name not in names],
            left_out=sorted(names),
        )
    return kept


def _shared(images: Sequence[_Image]) -> list[Pair]:
    """Images of different sets that share ground or pixels. Each pair comes in both orders."""
    pairs = (*_same_files(images), *_same_ground(images), *_same_pixels(images))
    across = [pair for pair in pairs if pair[0].set_index != pair[1].set_index]
    return [*across, *((second, first) for first, second in across)]


def _same_files(images: Sequence[_Image]) -> list[Pair]:
    """Only a file whose size occurs in two sets is read."""
    sizes = [image.sample.image.stat().st_size for image in images]
    owners = Counter(
        size for size, _ in {(s, i.set_index) for s, i in zip(sizes, images, strict=True)}
    )
    copies = defaultdict(list)
    for size, image in zip(sizes, images, strict=True):
        if owners[size] > 1:
            copies[pixels_key(image.sample)].append(image)
    # One image stands for each split of each set, so that many copies make few pairs.
    return [
        (image, other)
        for same in copies.values()
        for other in {each[:2]: each for each in same}.values()
        for image in same
    ]


def _same_ground(images: Sequence[_Image]) -> list[Pair]:
    """A set counts as not georeferenced if none of a few images, evenly spaced, is."""
    by_set = defaultdict(list)
    for image in images:
        by_set[image.set_index].append(image)
    placed = [
        some
        for some in by_set.values()
        if any(_ground_of(image.sample) for image in some[:: max(1, len(some) // _PROBES)])
    ]
    if len(placed) < 2:
        return []
    grounds = [
        (image, ground) for some in placed for image in some if (ground := _ground_of(image.sample))
    ]
    pairs = overlapping_pairs(np.array([ground for _, ground in grounds], object), _LEAST_SHARE)
    return [(grounds[first][0], grounds[second][0]) for first, second in pairs.tolist()]


def _ground_of(sample: Sample) -> shapely.Geometry | None:
    if sample.block:
        return Tile(*sample.block.tile).square if sample.block.grid == EARTH else None
    scene = GriddedScene(sample)
    return scene.reviewed_ground if scene.is_on_earth else None


def _same_pixels(images: Sequence[_Image]) -> list[Pair]:
    pixels: Counter[int] = Counter()
    for image in images:
        pixels[image.set_index] += image.sample.width * image.sample.height
    while pixels.total() > MOST_PIXELS:
        del pixels[pixels.most_common(1)[0][0]]
    if len(pixels) < 2:
        return []
    searched = [image for image in images if image.set_index in pixels]
    parts = [f"{image.set_index} {image.split}" for image in searched]
    links = find_links([image.sample for image in searched], parts)
    return [(searched[link.first], searched[link.second]) for link in links]
