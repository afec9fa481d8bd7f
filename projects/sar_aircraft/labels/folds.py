"""Folds for cross-validation, in which images that overlap stay together."""

from collections.abc import Sequence
from dataclasses import replace

from sar_aircraft.errors import UserError
from sar_aircraft.labels.label_set import LabelSet
from sar_aircraft.labels.review import reviewed_only
from sar_aircraft.labels.selection import SelectedLabels
from sar_aircraft.labels.splits import share_out


def with_fold(
    labels: LabelSet, index: int, count: int, pooled: Sequence[str], seed: int
) -> LabelSet:
    """The set with one fold as its `val` split, and the other folds as its `train` split.

    Args:
        labels: The data set.
        index: The fold to hold out, from 0.
        count: The number of folds.
        pooled: The splits whose images are shared out. The others are not used.
        seed: Chooses the assignment.
    """
    splits = {n: labels.splits[n] for n in pooled if n in labels.splits.keys() - labels.withheld}
    pool = reviewed_only(replace(labels, splits=splits).samples)
    folds = share_out(labels, pool, [1] * count, seed) if pool else []
    if not folds or not all(any(sample.objects for sample in fold) for fold in folds):
        raise UserError(
            f"{labels.root}: has too few images with objects that do not overlap to fill {count} "
            "folds. `sar-aircraft data audit` shows the overlaps. Give fewer folds."
        )
    rest = [sample for fold in folds if fold is not folds[index] for sample in fold]
    ids = next(iter(labels.coco_category_ids.values()), None)
    return SelectedLabels(
        labels.root,
        labels.format,
        {"train": rest, "val": folds[index]},
        labels.declared_classes,
        {"train": ids, "val": ids} if ids else {},
        problems=labels.problems,
        origins={"train": "the other folds", "val": f"fold {index + 1} of {count}, seed {seed}"},
    )
