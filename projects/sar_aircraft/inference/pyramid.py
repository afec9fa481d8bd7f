"""Objects that are too long for a network to see whole are found in the scene's overview."""

from dataclasses import replace

import numpy as np
import shapely

from sar_aircraft.imagery.overview import SHRINK
from sar_aircraft.inference.tiling import padded_length
from sar_aircraft.metadata import ModelMetadata
from sar_aircraft.structures.boxes import Detections, box_sizes, covered, shape_ious
from sar_aircraft.structures.nms import weighted_nms

SHARED_RANGE = 1.5
"""Both scales answer for objects up to this many times `overview_from` long."""

_SURE_SCORE = 0.55
_PART_INSIDE = 0.7


class Overview:
    """A scene of `size` at a quarter of the model's scale, put together from its tiles."""

    def __init__(self, size: tuple[int, int], channels: int) -> None:
        width, height = (padded_length(side / SHRINK) for side in size)
        self.pixels = np.zeros((height, width, channels), np.uint8)

    def add(self, part: np.ndarray, left: int, top: int) -> None:
        """`left` and `top` are in the model's pixels."""
        self.pixels[top // SHRINK :, left // SHRINK :][: len(part), : part.shape[1]] = part


def across_levels(fine: Detections, coarse: Detections, metadata: ModelMetadata) -> Detections:
    """Joins what was found at full size and in the overview, both after NMS and in one frame."""
    coarse = coarse[box_sizes(coarse.boxes).max(1) >= metadata.overview_from]
    fine = fine[box_sizes(fine.boxes).max(1) <= SHARED_RANGE * metadata.overview_from]
    if not len(coarse):
        return fine
    # At full size, the bright parts of a long ship look like small ones.
    sure = coarse[coarse.scores > _SURE_SCORE]
    parts, wholes = shapely.STRtree(shapely.box(*sure.boxes.T)).query(shapely.box(*fine.boxes.T))
    is_part = covered(fine.boxes[parts], sure.boxes[wholes]) > _PART_INSIDE
    is_part &= shape_ious(fine.shapes[parts], sure.shapes[wholes]) < metadata.iou_threshold
    doubts = np.zeros(len(fine), np.float32)
    np.maximum.at(doubts, parts[is_part], sure.scores[wholes[is_part]])
    fine = replace(fine, scores=fine.scores * (1 - doubts))
    both = Detections.joined([fine, coarse])
    return weighted_nms(both, metadata.iou_threshold, 0, metadata.shared_score, voting=False)
