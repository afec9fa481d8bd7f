"""Make every checkpoint of a run usable on its own."""

from typing import Any

from mmengine.hooks import Hook
from mmengine.registry import HOOKS

from sar_aircraft.datasets.image_set import image_sets_of
from sar_aircraft.datasets.splits import members
from sar_aircraft.engine.checkpoint import describe
from sar_aircraft.evaluation.scores import DEFAULT_THRESHOLD
from sar_aircraft.imagery.coverage import Coverage
from sar_aircraft.models.description import stored_form


@HOOKS.register_module()
class MetadataHook(Hook):
    """Stores what `detect` and `test` need in each checkpoint, whichever hook saves it.

    That is the model's config, its classes and input settings, the score threshold from the last
    validation, and which images were in each split of each data set.
    """

    def __init__(self) -> None:
        self.threshold = DEFAULT_THRESHOLD

    def before_train(self, runner: Any) -> None:
        cfg, sets = runner.cfg, image_sets_of(runner.train_dataloader.dataset)
        self._description = describe(
            sets[0].classes,
            stored_form(cfg.model.to_dict()),
            sets[0].model_input,
            Coverage(**cfg.coverage),
            cfg.data.split_seed,
            {images.name: members(images.splits) for images in sets},
        )

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        self.threshold = metrics["val/threshold"]

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint["meta"].update(self._description, threshold=self.threshold)

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if "training" in checkpoint:
            self.threshold = checkpoint["meta"]["threshold"]
