"""What happens to a checkpoint that a run resumes from, or starts from."""

from collections import Counter
from typing import Any

import torch
from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from sar_aircraft.datasets.image_set import ImageSet, image_sets_of
from sar_aircraft.engine.checkpoint import (
    OFFSET_KEY,
    recognise_set,
    recorded_sets,
    transferable_weights,
)
from sar_aircraft.labels.splits import fingerprint
from sar_aircraft.models.description import unwrapped


@HOOKS.register_module()
class ResumeHook(Hook):
    """Saves the run's state under a checkpoint's `training` key, and restores it on resuming."""

    priority = "HIGHEST"  # Other hooks add to that key.

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        sets = image_sets_of(runner.train_dataloader.dataset)
        checkpoint["training"] = {
            "loop": runner.train_loop.state_dict(),
            "training_set": fingerprint(sample for each in sets for sample in each.samples),
            "optimizer": type(runner.optim_wrapper.optimizer).__name__,
        }

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if not runner._resume:
            return
        # The Runner would execute this entry as Python.
        checkpoint["meta"].pop("config", None)
        # Else it warns that the classes differ, as it compares them by their pickled bytes.
        checkpoint["meta"]["dataset_meta"] = runner.train_dataloader.dataset.metainfo
        checkpoint.setdefault(
            "message_hub", {"log_scalars": {}, "runtime_info": {}, "resumed_keys": {}}
        )
        if "training" in checkpoint:
            runner.train_loop.load_state_dict(checkpoint["training"]["loop"])
        if "optimizer" in checkpoint and not runner.param_schedulers:
            # Only the moments come back. Rates follow the config, so a diverging run can be slowed.
            stored, current = checkpoint["optimizer"], runner.optim_wrapper.state_dict()
            kept = current.keys() & stored.keys() & {"state", "loss_scaler"}
            checkpoint["optimizer"] = current | {key: stored[key] for key in kept}


@HOOKS.register_module()
class FineTuneHook(Hook):
    """Lets `load_from` name a model with other classes, input channels or layers.

    A data set that the model was trained on keeps its label offset. A new one starts with none.
    """

    priority = "HIGHEST"  # Before other hooks read the checkpoint.

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if runner._resume:
            return
        network, source = unwrapped(runner.model), runner.cfg.get("load_from")
        offered = checkpoint.get("state_dict", checkpoint)
        taken = transferable_weights(offered, network, source)
        if OFFSET_KEY in offered and OFFSET_KEY in network.state_dict():
            sets = image_sets_of(runner.train_dataloader.dataset)
            taken[OFFSET_KEY] = _offsets_for(sets, offered[OFFSET_KEY], checkpoint.get("meta", {}))
        checkpoint.clear()
        checkpoint["state_dict"] = network.state_dict() | taken
        runner.logger.info(f"Took {_shares(network, taken)} from {source}")


def _shares(network: torch.nn.Module, taken: dict[str, torch.Tensor]) -> str:
    """How much of the network, and of each of its parts, the taken weights make up."""
    sizes, fitted = Counter[str](), Counter[str]()
    for name, weight in network.named_parameters():
        sizes[part := name.partition(".")[0]] += weight.numel()
        fitted[part] += weight.numel() * (name in taken)
    parts = ", ".join(f"{part} {fitted[part] / size:.1%}" for part, size in sizes.items())
    return f"{fitted.total() / sizes.total():.1%} of the weights ({parts})"


def _offsets_for(sets: list[ImageSet], learnt: torch.Tensor, meta: dict[str, Any]) -> torch.Tensor:
    recorded, offsets = recorded_sets(meta), torch.zeros(len(sets), 2)
    for row, images in zip(offsets, sets, strict=True):
        if (index := recognise_set(recorded, images.samples)) is not None:
            row[:] = learnt.view(-1, 2)[index]
    return offsets.flatten()
