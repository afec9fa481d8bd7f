"""Our scores as a metric that mmengine's evaluator runs."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from mmengine.evaluator import BaseMetric
from mmengine.logging import print_log
from mmengine.registry import METRICS

from sar_aircraft.evaluation.scores import Matches, best_threshold, mean_summary
from sar_aircraft.labels.label_set import GroundTruth
from sar_aircraft.structures.boxes import Detections


def to_detections(instances: Any) -> Detections:
    shapes, scores = instances.get("rotated", instances["bboxes"]), instances["scores"]
    parts = (shapes.float(), scores.float(), instances["labels"].long())
    return Detections.of(*(part.cpu().numpy() for part in parts))


@METRICS.register_module()
class DetectionMetric(BaseMetric):
    """mAP50, mAP75 and mAP50-95 by COCO's rules, for upright or rotated boxes; and P and R.

    The labels come with the samples of a `WholeImages` data set. If that reads several sets, each
    is scored alone and logged in a row of its own, and the figures are the means over the sets.

    Args:
        threshold: The score from which P and R count detections. Defaults to None, which takes
            the score with the best mean F1 and reports it as `threshold`.
        **options: `BaseMetric`'s `prefix` and `collect_device`.
    """

    default_prefix = "val"

    def __init__(self, threshold: float | None = None, **options: Any) -> None:
        super().__init__(**options)
        self.threshold = threshold
        self.found: list[Detections] = []
        """The last evaluation's detections, by image. Only the main process has them."""

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            found = to_detections(sample["pred_instances"])
            truth, name = sample["ground_truth"], sample.get("set_name", "")
            self.results.append((sample["img_id"], name, truth, found))

    def compute_metrics(
        self, results: list[tuple[int, str, GroundTruth, Detections]]
    ) -> dict[str, float]:
        results = sorted(results, key=lambda result: result[0])
        self.found = [result[3] for result in results]
        matches = {}
        for name, own in groupby(results, key=lambda result: result[1]):
            _, _, truths, found = zip(*own, strict=True)
            matches[name] = Matches.of(truths, found, self.dataset_meta["classes"])
        threshold = (
            best_threshold([*matches.values()]) if self.threshold is None else self.threshold
        )
        scores = {name: each.scores(threshold) for name, each in matches.items()}
        figures = mean_summary([*scores.values()]) | {"threshold": threshold}
        if len(scores) > 1:
            width = max(map(len, scores))
            for name, each in scores.items():
                summary = each.summary()
                row = "  ".join(f"{key}: {value:.4f}" for key, value in summary.items())
                print_log(f"{self.prefix} on {name:{width}}  {row}", "current")
                figures |= {f"{name}/{key}": summary[key] for key in ("mAP50", "mAP50-95")}
        return figures
