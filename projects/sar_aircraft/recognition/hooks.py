"""Fit a recogniser's gallery when its training ends."""

from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from sar_aircraft.models.description import unwrapped
from sar_aircraft.recognition.dataset import balanced_sample
from sar_aircraft.recognition.gallery import Gallery
from sar_aircraft.recognition.torch_model import run_on_chips


@HOOKS.register_module()
class GalleryHook(Hook):
    """Puts the known chips, the SVM and the calibration into the checkpoints of a finished run.

    Its settings are the config's `gallery`.
    """

    def __init__(self) -> None:
        self._stored: torch.Tensor | None = None

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if runner.train_loop.progress < 1:
            return
        if self._stored is None:
            content = bytearray(self._gallery(runner).to_bytes())
            self._stored = torch.frombuffer(content, dtype=torch.uint8)
        checkpoint["meta"]["gallery"] = self._stored

    def _gallery(self, runner: Any) -> Gallery:
        from sar_aircraft.recognition import fitting  # scikit-learn takes a second to load.

        network, dataset = unwrapped(runner.model), runner.train_dataloader.dataset
        settings, types = dict(runner.cfg.gallery), list(dataset.images.classes)
        known = dataset.chip_set.only(types)
        held_out = dataset.read(dataset.images.splits.get("val", [])).only(types)
        most, deviations = settings.pop("most_chips"), settings.pop("unknown_deviations")
        weights = [settings.pop(part) for part in ("network", "svm", "templates")]
        known = known.take(balanced_sample(known.names, types, most, 0))
        seen = run_on_chips(network, known.pixels)
        gallery = fitting.fit_gallery(seen, known, types, dataset.coarse, weights, **settings)
        if len(held_out) < fitting.ENOUGH_TO_CALIBRATE:
            runner.logger.warning(
                "Too few chips are held out to calibrate on: confidence will be too high."
            )
            return fitting.calibrated(gallery, seen, known.names, deviations, np.arange(len(known)))
        held_out = held_out.take(balanced_sample(held_out.names, types, most // 2, 0))
        seen = run_on_chips(network, held_out.pixels)
        gallery = fitting.calibrated(gallery, seen, held_out.names, deviations)
        if dataset.fine_labels:
            return gallery
        return gallery.with_known(seen, held_out.names, held_out.origins)
