"""What a run keeps of the model that it starts from, so that fine-tuning loses no ability."""

from collections.abc import Sequence
from dataclasses import replace

from mmengine import Config

from sar_aircraft.apis.config import set_fitted
from sar_aircraft.engine.checkpoint import OFFSET_KEY, Checkpoint
from sar_aircraft.engine.pipelines import innermost_dataset
from sar_aircraft.labels.class_names import ship_classes
from sar_aircraft.metadata import Coverage
from sar_aircraft.models.dense_heads.quality import QualityHead
from sar_aircraft.models.description import build_model, without_pretrained_weights
from sar_aircraft.models.ema import START_KEY
from sar_aircraft.models.known_types import builds
from sar_aircraft.structures.calibration import EVEN_ODDS

_HULL_SCENES = {"scene": "sea", "images": 60, "share": 0.15}


def continues(start: Checkpoint, classes: Sequence[str]) -> bool:
    """Whether a run is for the same objects. If not, only the weights are of use to it."""
    are_ships = ship_classes(classes) and ship_classes(start.classes)
    return bool({*classes} & {*start.classes, start.metadata.common_class} or are_ships)


def inherit(cfg: Config, start: Checkpoint, classes: Sequence[str], metres: float | None) -> None:
    """Fill in what the config leaves open. `metres` is the size of the new data's pixels."""
    learnt = start.metadata
    if cfg.model_input.scale == "auto" and (scale := learnt.model_input.scale):
        if metres and learnt.coverage.resolution:
            scale = round(scale * metres / learnt.coverage.resolution, 3)
        set_fitted(cfg, "model_input.scale", scale)
    if not cfg.metadata.get("finest_resolution"):
        set_fitted(cfg, "metadata.finest_resolution", learnt.finest_resolution)
    if cfg.data.at_sea_level is None and {*classes} <= {*learnt.classes}:
        set_fitted(cfg, "data.at_sea_level", [n for n in learnt.sea_level_classes if n in classes])

    head = cfg.model.get("bbox_head")
    if not (builds(head, QualityHead) and cfg.model_input.scale):
        return
    test_cfg = start.model.get("test_cfg") or {}
    for key in ("overview_from", "calibration"):
        if test_cfg.get(key) and key not in cfg.model.test_cfg:
            cfg.model.test_cfg[key] = test_cfg[key]
    if (start.model.get("bbox_head") or {}).get("hulls") and not classes[1:]:
        head.setdefault("hulls", True)


def stay_close(cfg: Config, start: Checkpoint | None, resumed: Checkpoint | None) -> None:
    """Keep the threshold and anchor the weights, if the run has nothing to learn from scratch.

    `start` is the model for the same objects that a new run goes on from, if any.
    """
    is_whole = start is not None and _takes_whole(cfg, start)
    if start and is_whole and (cfg.model.get("test_cfg") or {}).get("calibration"):
        # A few validation images would move it far, and hide what the model found before.
        set_fitted(cfg, "metadata.threshold", EVEN_ODDS)
    if (cfg.default_hooks.get("ema") or {}).get("anchored") == "auto":
        stored = resumed.content.get("ema_state_dict", ()) if resumed else ()
        is_anchored = is_whole or any(key.startswith(START_KEY) for key in stored)
        set_fitted(cfg, "default_hooks.ema.anchored", is_anchored)


def _takes_whole(cfg: Config, start: Checkpoint) -> bool:
    if cfg.data.classes[1:] and tuple(cfg.data.classes) != start.classes:
        return False
    without_pretrained_weights(model := cfg.model.to_dict())
    offered = start.content["state_dict"]
    return all(
        name == OFFSET_KEY or (name in offered and offered[name].shape == weight.shape)
        for name, weight in build_model(model, cfg.filename).state_dict().items()
    )


def keep_hulls_taught(cfg: Config) -> None:
    """Real labels give no hulls, so without simulated ships the sizes would drift."""
    dataset = innermost_dataset(cfg.train_dataloader)
    if (cfg.model.get("bbox_head") or {}).get("hulls") and not cfg.data.classes[1:]:
        dataset.setdefault("simulated", dict(_HULL_SCENES))


def widened(coverage: Coverage, start: Checkpoint, *, has_own_resolution: bool) -> Coverage:
    """A model that knew larger objects, or many resolutions, still does."""
    learnt = start.metadata.coverage
    resolution = coverage.resolution or learnt.resolution
    return replace(
        coverage,
        largest_object=max(coverage.largest_object, learnt.largest_object),
        resolution=resolution if learnt.resolution or has_own_resolution else None,
    )
