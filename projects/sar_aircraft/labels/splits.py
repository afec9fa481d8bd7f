"""Splits that keep repeats of an image on one side, and each class in proportion."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from sar_aircraft.errors import UserError
from sar_aircraft.files import content_key
from sar_aircraft.labels.audit.links import group_numbers
from sar_aircraft.labels.audit.search import find_links
from sar_aircraft.labels.block_plan import (
    BlockMemory,
    BlockPlan,
    block_keys,
    may_need_blocks,
    plan_blocks,
)
from sar_aircraft.labels.blocks import EARTH, Tile, in_readable_parts
from sar_aircraft.labels.formats.layout import listed_stem, read_lines
from sar_aircraft.labels.ground import connected
from sar_aircraft.labels.label_set import SPLITS, LabelSet, Sample
from sar_aircraft.labels.problems import Place, Problem
from sar_aircraft.labels.review import require_reviewed, reviewed_only
from sar_aircraft.labels.selection import SelectedLabels

Members = Mapping[str, Sequence[int]]
"""The keys of each split's images and blocks of ground: how a checkpoint remembers its split."""

_OWN, _REST = "the data set's own", "all that is not held out"
# More is held out than of whole images, because the gap takes some of it and the set is small.
_BLOCK_SHARES = {"train": 6, "test": 2, "val": 2}


@dataclass(frozen=True)
class Split:
    name: str
    origin: str
    """How it came about, shown beside every score."""
    samples: list[Sample]
    is_drawn: bool = False
    left_out: Sequence[str] = ()
    """The names of the samples that it has lost, since another data set holds them out."""

    def __str__(self) -> str:
        images, count = len({s.scene_name for s in self.samples}), f"{len(self.samples)} images"
        if any(sample.block for sample in self.samples):
            count = f"{len(self.samples)} blocks of {images} image{'s' * (images > 1)}"
        return f"{self.name} split ({self.origin}; {count})"


def own_splits(labels: LabelSet) -> dict[str, list[Sample]]:
    """The splits that the set has, as training and scoring may use them."""
    splits = {
        name: in_readable_parts(reviewed_only(samples), for_training=name == "train")
        for name in SPLITS
        if (samples := labels.splits.get(name))
    }
    return {name: samples for name, samples in splits.items() if samples}


def given_splits(labels: LabelSet) -> dict[str, Split]:
    """The set's own splits, once they are checked."""
    if twice := listed_twice(labels):
        raise UserError(f"{twice[0]} ({len(twice)} such images)")
    require_reviewed(labels)
    chosen = labels.origins if isinstance(labels, SelectedLabels) else {}
    given = {
        name: Split(name, chosen.get(name, _OWN), samples)
        for name, samples in own_splits(labels).items()
    }
    if not given:
        raise UserError(f"{labels.root}: no image of its splits has any reviewed ground.")
    return given


def training_pool(labels: LabelSet) -> list[Sample]:
    """The images that missing splits are drawn from."""
    return sorted(reviewed_only(labels.splits.get("train", ())), key=lambda sample: sample.name)


def make_splits(
    labels: LabelSet,
    seed: int,
    remembered: Members | None = None,
    *,
    split_new: bool = False,
) -> dict[str, Split]:
    """The set's own splits, and those that it lacks, drawn from its training images.

    Args:
        labels: The data set.
        seed: Chooses the assignment.
        remembered: A checkpoint's `members`. Its images and blocks keep their splits.
        split_new: Share out what was added since. Otherwise the same ground is scored as before.
    """
    given = given_splits(labels)
    if "train" not in given or "val" in given:
        return given
    pool, remembered = training_pool(labels), remembered or {}
    names = ["train", "val"] if "test" in given else ["train", "test", "val"]
    memory, sides = BlockMemory(remembered), _remembered_sides(pool, names, remembered)
    plan = BlockPlan(pool)
    if memory or labels.format == "map" or may_need_blocks(pool):
        plan = plan_blocks(pool, memory, (sides >= 0).tolist())
        if plan.with_gap:
            settled = _sides_of_units(plan, names, remembered)
            parts = _split_blocks(plan, names, seed, settled, split_new)
            if len(parts) > 1 or (memory and settled.max() >= 0):
                ratio = ":".join(str(_BLOCK_SHARES[name]) for name in names)
                origin = f"blocks of ground, {ratio}, with a gap between the splits, seed {seed}"
                origins = dict.fromkeys(parts, origin) | {"train": _REST}
                return given | {n: Split(n, origins[n], part, True) for n, part in parts.items()}
        if any(unit.block for unit in plan.units):
            plan = plan_blocks(pool, memory, (sides >= 0).tolist(), cut=False)

    shares, origin = (
        ([9, 1], "a tenth of the training list") if "test" in given else ([8, 1, 1], "8:1:1")
    )
    origin += f", repeats kept together, seed {seed}"
    if 0 in sides and not split_new:
        sides = sides.clip(min=0)
    groups = _groups(plan) if sides.min() < 0 else None
    parts = {
        name: in_readable_parts(part, for_training=name == "train")
        for name, part in zip(names, assign_splits(pool, shares, seed, groups, sides), strict=True)
    }
    drawn = {name: Split(name, origin, part, True) for name, part in parts.items() if part}
    return given | drawn | {"train": Split("train", _REST, parts["train"])}


def _groups(plan: BlockPlan) -> np.ndarray:
    """Units that share ground or pixels. For georeferenced blocks, the ground settles it."""
    units = plan.units
    is_settled = all(unit.block and unit.block.grid == EARTH for unit in units)
    is_one_image = len({unit.image for unit in units}) == 1
    links = [] if is_settled or is_one_image else find_links(units)
    pairs = np.array([*plan.same_ground, *(link[:2] for link in links)], int).reshape(-1, 2)
    return connected(len(units), pairs)


def _sides_of_units(plan: BlockPlan, names: list[str], remembered: Members) -> np.ndarray:
    memory, sides = BlockMemory(remembered), _remembered_sides(plan.units, names, remembered)
    for index, block in enumerate(unit.block for unit in plan.units):
        if block:
            name = memory.split_of(block.grid, Tile(*block.tile))
            sides[index] = names.index(name) if name in names else -1
    return sides


def _split_blocks(
    plan: BlockPlan,
    names: list[str],
    seed: int,
    settled: np.ndarray,
    split_new: bool,
) -> dict[str, list[Sample]]:
    """The samples of each split that gets any. Held-out blocks lose the gap around them."""
    if 0 in settled and not split_new:
        # Ground that was reviewed since is left out, so that a run resumes on the same blocks.
        is_new = (settled < 0) & [bool(unit.block) for unit in plan.units]
        sides = np.where(is_new, -1, settled.clip(min=0))
        assigned = [[*compress(plan.units, sides == part)] for part in range(len(names))]
    else:
        # A block is weighed by the objects that it would give to be scored.
        scored = [
            plan.with_gap.get(u.name, replace(u, objects=())) if u.block else u for u in plan.units
        ]
        scored = [replace(s, objects=tuple(o for o in s.objects if not o.crowd)) for s in scored]
        shares = [_BLOCK_SHARES[name] for name in names]
        assigned = assign_splits(scored, shares, seed, _groups(plan), settled)
        for part in range(1, len(names)):
            if part not in settled and not any(sample.objects for sample in assigned[part]):
                assigned[0] += assigned[part]
                assigned[part] = []
    parts = {}
    for name, own in zip(names, assigned, strict=True):
        chosen, samples = {sample.name for sample in own}, []
        for unit in (unit for unit in plan.units if unit.name in chosen):
            if not unit.block:
                samples += in_readable_parts([unit], for_training=name == "train")
            elif held := unit if name == "train" else plan.with_gap.get(unit.name):
                samples.append(held)
        if samples or name == "train":
            parts[name] = samples
    return parts


def share_out(
    labels: LabelSet,
    samples: Iterable[Sample],
    shares: Sequence[float],
    seed: int,
) -> list[list[Sample]]:
    """Whole images of a set, in parts that share neither ground nor pixels."""
    pool = sorted(samples, key=lambda sample: sample.name)
    plan = BlockPlan(pool)
    if labels.format == "map" or may_need_blocks(pool):
        plan = plan_blocks(pool, BlockMemory({}), [False] * len(pool), cut=False)
    return assign_splits(pool, shares, seed, _groups(plan))


def split_anew(labels: LabelSet, shares: Sequence[float], seed: int) -> LabelSet:
    """All of a set's images, whatever split they were in, by shares of train, val and test."""
    if not (shares[0] > 0 and min(shares) >= 0 and np.isfinite(shares).all()):
        raise UserError("--shares: expected three numbers, none negative and the first above 0.")
    wanted = {name: share for name, share in zip(SPLITS, shares, strict=True) if share}
    parts = share_out(labels, labels.samples, list(wanted.values()), seed)
    if not all(parts):
        raise UserError(
            f"{labels.root}: its images overlap so much that they cannot fill {len(wanted)} "
            "splits without a leak. `sar-aircraft data audit` shows how. Add other scenes."
        )
    ids = next(iter(labels.coco_category_ids.values()), None)
    return replace(
        labels,
        splits=dict(zip(wanted, parts, strict=True)),
        coco_category_ids=dict.fromkeys(wanted, ids) if ids else {},
    )


def _remembered_sides(pool: list[Sample], names: list[str], remembered: Members) -> np.ndarray:
    """Each image's place in `names`, or -1."""
    sides = reversed(list(enumerate(names)))
    side_of = {key: side for side, name in sides for key in remembered.get(name, ())}
    return np.array([side_of.get(content_key(s.image), -1) if side_of else -1 for s in pool])


def members(splits: Mapping[str, Sequence[Sample]]) -> dict[str, list[int]]:
    images = {name: {s.scene_name: s.image for s in samples} for name, samples in splits.items()}
    keys = {name: [*map(content_key, some.values())] for name, some in images.items()}
    return keys | block_keys(splits)


def listed_twice(labels: LabelSet) -> list[Problem]:
    trained = {sample.name for sample in labels.splits.get("train", ())}
    return [
        Problem(Place(s.image), f"is in both the train and the {name} split. Keep it in one.", True)
        for name in ("val", "test")
        for s in labels.splits.get(name, ())
        if s.name in trained
    ]


def assign_splits(
    samples: Sequence[Sample],
    shares: Sequence[float],
    seed: int,
    groups: np.ndarray | None = None,
    settled: np.ndarray | None = None,
) -> list[list[Sample]]:
    """Share the samples out by `groups`, which default to those that the audit finds.

    Groups go, the largest first, to the part that is shortest of the classes that they hold.
    `settled` gives each sample's part, or -1. Its group goes with it, to the first such part.
    """
    settled = np.full(len(samples), -1) if settled is None else settled
    if settled.min() >= 0:
        groups = settled
    elif groups is None:
        groups = group_numbers(len(samples), find_links(samples))
    groups = np.unique(groups, return_inverse=True)[1]
    names = sorted({found.name for sample in samples for found in sample.objects})
    columns = {name: column for column, name in enumerate(names, 1)}
    holdings = np.zeros((groups.max() + 1, 1 + len(names)))
    ranks = np.full(len(holdings), np.inf)
    for group, sample in zip(groups.tolist(), samples, strict=True):
        holdings[group, 0] += 1
        for found in sample.objects:
            holdings[group, columns[found.name]] += 1
        # From the name, so that neither the order of the files nor their format matters.
        name = sample.block.tile if sample.block else sample.image.stem
        rank = hashlib.sha256(f"{seed}/{name}".encode()).digest()
        ranks[group] = min(ranks[group], int.from_bytes(rank[:6]) / 2**48)
    sizes = holdings[:, 0].copy()
    holdings /= holdings.sum(0)

    wanted = np.array(shares) / sum(shares)
    parts = np.full(len(holdings), len(shares))
    np.minimum.at(parts, groups[settled >= 0], settled[settled >= 0])
    is_free = parts == len(shares)
    held = np.array([holdings[parts == part].sum(0) for part in range(len(shares))])
    # Sizes are blurred, or every seed would assign the large groups alike.
    order = np.argsort(-holdings.max(1) * 2**ranks, kind="stable")
    for group in order[is_free[order]]:
        parts[group] = np.argmin((held + holdings[group] / 2) @ holdings[group] / wanted)
        held[parts[group]] += holdings[group]
    # In a small set a part may be left with nothing to score.
    useful = holdings[:, 1:].any(1) | (not names)
    for part in range(1, len(shares)):
        spare = np.flatnonzero((trained := (parts == 0) & useful) & is_free)
        if part not in parts[useful] and len(spare) and trained.sum() > 1:
            parts[spare[np.argmin(sizes[spare] + ranks[spare] / 2)]] = part
    return [
        [samples[index] for index in np.flatnonzero(parts[groups] == part).tolist()]
        for part in range(len(shares))
    ]


def split_to_score(splits: Mapping[str, Split], wanted: str | None) -> Split:
    """The wanted split, or else the best held-out one."""
    if wanted:
        if wanted not in splits:
            raise UserError(f"The data set has no {wanted} split, only: {', '.join(splits)}.")
        return splits[wanted]
    if "test" in splits:
        return splits["test"]
    if "val" in splits:
        origin = "the set has no test split; `train` chooses best.pth and the threshold on this one"
        if splits["val"].origin != _OWN and not splits["val"].is_drawn:
            origin = f"{splits['val'].origin}; {origin}"
        return Split("val", origin, splits["val"].samples)
    origin = "none is held out: if trained on, these images say nothing about unseen data"
    return Split("train", origin, splits["train"].samples)


def narrowed(split: Split, listing: Path) -> Split:
    """The images that a file names, one a line, with or without their folder and extension."""
    by_stem: dict[str, set[str]] = {}
    for sample in split.samples:
        by_stem.setdefault(sample.path.stem, set()).add(sample.scene_name)
    wanted = set()
    for place, line in read_lines(listing):
        stem = listed_stem(line)
        if len(named := by_stem.get(stem, set())) != 1:
            raise UserError(f"{place}: {len(named)} images of the {split} are called {stem}.")
        wanted |= named
    if not wanted:
        raise UserError(f"{listing}: names no image.")
    samples = [sample for sample in split.samples if sample.scene_name in wanted]
    return replace(split, origin=f"those in {listing.name}", samples=samples)


def fingerprint(samples: Iterable[Sample]) -> str:
    return hashlib.sha256("\n".join(sample.name for sample in samples).encode()).hexdigest()
