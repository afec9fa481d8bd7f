"""Keep what nobody has reviewed out of training and scoring, and say what that was."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from sar_aircraft.errors import UserError
from sar_aircraft.labels.label_set import KEPT_FILE, Box, LabelledObject, LabelSet, Sample
from sar_aircraft.labels.problems import Place, Problem
from sar_aircraft.structures.boxes import box_centres, covered

_MOST_NAMED = 5
_MOST_OVERLAP_WITH_LABELS = 0.3
_MARGIN = 0.1

_MAP_ADVICE = (
    "In a GIS, draw the ground that you have checked into the layer `reviewed`, or set `review` "
    "to accepted. Or decide in the HTML report, and give its download to --data."
)
_ADVICE = (
    "Export them from a labelling tool, or decide in the HTML report and give its download to "
    '--data. If you have checked all of a COCO file, add "review": "accepted" to its "info".'
)


def as_ignored(found: LabelledObject) -> LabelledObject:
    """A region that is neither a target nor background, with room for a box that is a bit off."""
    x1, y1, x2, y2 = found.box
    across, down = _MARGIN * (x2 - x1), _MARGIN * (y2 - y1)
    box = x1 - across, y1 - down, x2 + across, y2 + down
    return found._replace(box=box, crowd=True, outline=())


def reviewed_only(samples: Iterable[Sample]) -> list[Sample]:
    """The images that somebody has looked at, with their proposals as regions to ignore."""
    return [_without_proposals(sample) for sample in samples if sample.is_reviewed]


def _without_proposals(sample: Sample) -> Sample:
    if not (sample.hard_negatives or sample.proposals):
        return sample
    objects = tuple(as_ignored(found) if found.unreviewed else found for found in sample.objects)
    sample = replace(sample, objects=objects)
    boxes = sample.boxes

    def is_clear(box: Box) -> bool:  # A rejected duplicate lies on a true object.
        return covered(np.array(box), boxes).sum() < _MOST_OVERLAP_WITH_LABELS

    return replace(sample, hard_negatives=tuple(filter(is_clear, sample.hard_negatives)))


def require_reviewed(labels: LabelSet) -> None:
    if proposals := _count_if_all_unreviewed(labels.samples):
        raise UserError(f"{labels.root}: {_all_unreviewed(labels, proposals)}")


def _count_if_all_unreviewed(samples: Sequence[Sample]) -> int:
    proposals = sum(sample.proposals for sample in samples)
    return proposals * (proposals == sum(len(sample.objects) for sample in samples))


def _all_unreviewed(labels: LabelSet, count: int) -> str:
    return (
        f"all {count} objects are a model's unreviewed proposals, so there is nothing to train on "
        f"or to score. {_advice(labels)}"
    )


def _advice(labels: LabelSet) -> str:
    if labels.format == "map":
        return _MAP_ADVICE
    if (labels.root / KEPT_FILE).exists() and labels.format != "coco":
        return f"Once you have checked them all, remove {KEPT_FILE}, which marks them."
    return _ADVICE


def review_notes(labels: LabelSet) -> list[Problem]:
    """The proposals, and whatever else the state of the review keeps out of use."""
    samples, notes = labels.samples, []
    if holding := [sample for sample in samples if sample.proposals]:
        where = _listed([f"{sample.proposals} in {sample.name}" for sample in holding])
        if count := _count_if_all_unreviewed(samples):
            notes.append(f"{_all_unreviewed(labels, count)} They are: {where}.")
        else:
            notes.append(
                f"{sum(s.proposals for s in holding)} of {sum(len(s.objects) for s in samples)} "
                f"objects are unreviewed proposals, which are neither taught nor scored: {where}. "
                f"{_advice(labels)}"
            )
    unused = [sample.name for sample in samples if not sample.is_reviewed]
    if unused and not _count_if_all_unreviewed(samples):
        notes.append(f"{len(unused)} images with nothing reviewed are not used: {_listed(unused)}.")
    if outside := sum(map(_accepted_outside, samples)):
        notes.append(
            f"{outside} reviewed objects lie outside the reviewed areas, and are not used. "
            "Draw an area around them."
        )
    return [Problem(Place(labels.root), text, is_error=False) for text in notes]


def _accepted_outside(sample: Sample) -> int:
    if sample.reviewed_area is None:
        return 0
    import shapely  # `detect` imports this module, and may need no geometry.

    centres = box_centres(sample.boxes)[[not found.unreviewed for found in sample.objects]]
    return int((~shapely.intersects_xy(sample.reviewed_area, centres)).sum())


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {more} more" * (more > 0)
