"""Make every checkpoint of a run usable on its own."""

from collections.abc import Mapping
from typing import Any

from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from sar_aircraft.datasets.image_set import image_sets_of
from sar_aircraft.engine.checkpoint import checkpoint_meta
from sar_aircraft.metadata import ModelMetadata
from sar_aircraft.models.description import stored_form


def metadata_in(cfg: Mapping[str, Any]) -> ModelMetadata:
    """Of a config that `prepare_config` has completed."""
    classes, at_sea = cfg["data"]["classes"], cfg["data"].get("at_sea_level")
    fields = {key: cfg[key] for key in ("model_input", "coverage")} | {"classes": classes}
    if at_sea is not None:
        fields["at_sea_level"] = [at_sea is True or name in (at_sea or ()) for name in classes]
    given = {key: value for key, value in (cfg.get("metadata") or {}).items() if value}
    return ModelMetadata.of(given | fields)


@HOOKS.register_module()
class MetadataHook(Hook):
    """Stores what `detect` and `test` need in each checkpoint, whichever hook saves it.

    That is the model's config and metadata, with the score threshold from the last validation,
    and how each data set was read and split.
    """

    def __init__(self) -> None:
        self.threshold: float | None = None

    def before_train(self, runner: Any) -> None:
        cfg, sets = runner.cfg, image_sets_of(runner.train_dataloader.dataset)
        model = stored_form(cfg.model.to_dict())
        self._meta = checkpoint_meta(metadata_in(cfg), model, cfg.data.split_seed, sets)

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        self.threshold = metrics["val/threshold"]

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["meta"].update(self._meta, threshold=self.threshold or self._meta["threshold"])

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if "training" in checkpoint:
            self.threshold = checkpoint["meta"]["threshold"]
