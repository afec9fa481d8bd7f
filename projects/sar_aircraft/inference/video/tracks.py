"""One number and one type for each object, from frame to frame."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
from trackforge import BOTSORT

from sar_aircraft.errors import UserError
from sar_aircraft.results.result import SceneResult
from sar_aircraft.structures.boxes import box_sizes

WEAK_SCORE = 0.1
"""Detections from this score keep a track alive, but start none."""
MAX_OBJECTS = 2000
_MEMORY_SECONDS, _LEAST_MEMORY_FRAMES = 1.0, 5
# Boxes are matched with this margin: a small or fast object does not overlap its last place.
_MARGIN, _LEAST_MARGIN_PIXELS = 0.25, 4


@dataclass
class _Track:
    votes: Counter[int] = field(default_factory=Counter)
    last_seen: int = 0


class Tracks:
    """BoT-SORT on boxes alone, whatever their class, with a vote on each track's type."""

    def __init__(self, min_score: float, rate: float) -> None:
        self._min_score = np.float32(min_score)
        self._memory = int(np.clip(_MEMORY_SECONDS * rate, _LEAST_MEMORY_FRAMES, 240))
        self._tracker = BOTSORT(0.5, self._memory, det_thresh=0.5)
        self._live: dict[int, _Track] = {}
        self._updates = 0

    def update(self, found: SceneResult, motion: np.ndarray) -> SceneResult:
        """Those of `found` that are strong enough, with their tracks and voted types."""
        is_strong = found.scores >= self._min_score
        if is_strong.sum() > MAX_OBJECTS:
            raise UserError(
                f"{found.image}: {is_strong.sum():,} objects in a frame are over the limit of "
                f"{MAX_OBJECTS:,} for tracking. Raise --min-score."
            )
        sizes = box_sizes(found.boxes)
        margins = np.maximum(_MARGIN * sizes, _LEAST_MARGIN_PIXELS)
        boxes = np.hstack([found.boxes[:, :2] - margins, sizes + 2 * margins])[:MAX_OBJECTS]
        # Models' scores differ in scale, so the tracker is told only strong from weak.
        offered = [
            (box, 1.0 if strong else 0.3, 0)
            for box, strong in zip(boxes.tolist(), is_strong.tolist(), strict=False)
        ]
        self._updates += 1
        weights = found.scores * (1 if found.type_confidences is None else found.type_confidences)
        numbers, labels = np.zeros(len(found), np.int64), found.labels.copy()
        for number, *_, index in self._tracker.update(offered, [], motion.ravel().tolist()):
            if index is not None:
                track = self._live.setdefault(number, _Track())
                track.votes[int(labels[index])] += weights[index].item()
                track.last_seen = self._updates
                numbers[index], labels[index] = number, track.votes.most_common(1)[0][0]
        oldest = self._updates - self._memory - 1
        self._live = {n: track for n, track in self._live.items() if track.last_seen >= oldest}
        return replace(found, labels=labels, tracks=numbers).best(int(is_strong.sum()))
