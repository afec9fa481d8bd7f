"""Score a recogniser on a split."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine import Config

from sar_aircraft.datasets.chips import ChipSet
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.errors import UserError
from sar_aircraft.labels.splits import Split
from sar_aircraft.recognition.report import TypeReport
from sar_aircraft.recognition.torch_model import gallery_of, run_on_chips
from sar_aircraft.structures.boxes import covered


def report_on(
    cfg: Config,
    checkpoint: Checkpoint,
    network: Any,
    split: Split,
    seen_regions: Sequence[np.ndarray] | None,
) -> TypeReport:
    gallery, types = gallery_of(checkpoint), checkpoint.classes
    chips = ChipSet.read(split.samples, cfg.model_input.scale, cfg.model.side)
    typed = np.isin(chips.names, types)
    if not typed.any():
        raise UserError(f"The {split} has no chip of the types {', '.join(types)}.")
    chips = chips.only(types)
    seen = run_on_chips(network, chips.pixels)
    evidence = gallery.evidence(seen)
    judgement = gallery.judgement_from(evidence)
    is_seen = None
    if seen_regions is not None:
        shares = [
            covered(sample.boxes[:, None], regions).max(1, initial=0)[
                [not found.crowd for found in sample.objects]
            ]
            for sample, regions in zip(split.samples, seen_regions, strict=True)
        ]
        is_seen = np.concatenate(shares)[typed] >= 0.5
    alone = dict(zip(("network", "SVM", "templates"), evidence.parts.argmax(2).T, strict=True))
    truth = np.array([*map(types.index, chips.names)])
    return TypeReport(split, types, truth, *judgement[:2], alone, is_seen)
