"""From a config file, ours or a stock one, to the form that `prepare_config` starts from."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

import sar_aircraft.registry  # noqa: F401
from sar_aircraft.apis.config_changes import SETTINGS, note_change, noting_changes
from sar_aircraft.apis.dataset_keys import names_own_files, take_dataset_keys
from sar_aircraft.apis.stock import adapt_stock_model, adapt_stock_recipe, is_stock_recipe
from sar_aircraft.compat.config_paths import PREFIX
from sar_aircraft.engine.config import config_from, import_custom_modules, read_config
from sar_aircraft.engine.pipelines import type_name
from sar_aircraft.errors import UserError
from sar_aircraft.models.description import nested_dicts

_REQUIRED_KEYS = ("model", "optim_wrapper", "train_cfg", "train_dataloader")
_DATA_DEFAULTS = {"split_seed": 0, "pixel_values": "auto"} | dict.fromkeys(
    ("bands", "resolution", "label_offset", "at_sea_level")
)
# None for one of these does not mean its default.
_ABSENT_BY_DEFAULT = (
    "default_hooks.runtime_info",
    "env_cfg.mp_cfg.mp_start_method",
    "model_input.gain",
)
_MODEL_KEYS = ("model", "load_from", "work_dir", "changes")
_RENAMED_HOOKS = {
    "WholeCheckpointHook": "AtomicCheckpointHook",
    "HardBackgroundHook": "HardNegativeMiningHook",
}


def load_config(
    config: str | Path | Config,
    options: Mapping[str, Any] | None = None,
    recipe: str | Path | None = None,
) -> Config:
    """Read a config, and bring it into our form if it is one of mmdet's or mmyolo's.

    Args:
        config: A file, a path inside the bundled configs, or a `Config`, which is not changed.
        options: Values to change, by their dotted keys, as `--cfg-options` gives them.
        recipe: A config from which to take everything but the model. Defaults to the one that
            the config's own `recipe` key names, if any.
    """
    if isinstance(config, Config):
        cfg = config_from(copy.deepcopy(config.to_dict()), config.filename)
        import_custom_modules(cfg)
    else:
        cfg = read_config(config)
    _undo_fitting(cfg)
    is_stock = bool(cfg.get("train_dataloader")) and is_stock_recipe(cfg)
    # A stock config has no `data`, so the user wrote any root that is there.
    take_dataset_keys(cfg, keeps_root=is_stock and "root" in cfg.get("data", {}))
    if is_stock and names_own_files(cfg):  # Its anchors were chosen with this data in mind.
        cfg.setdefault("fit_anchors", False)
    if "model" in cfg:
        with noting_changes(cfg):
            adapt_stock_model(cfg)
    if recipe := recipe or _recipe_named_in(cfg):
        cfg = _with_recipe(cfg, recipe)
    if missing := [key for key in _REQUIRED_KEYS if not cfg.get(key)]:
        raise UserError(
            f"{cfg.filename}: has no {', '.join(missing)}. Inherit from a whole config, as in "
            f"_base_ = '{PREFIX}fast/compact.py', or add recipe = 'fast/compact.py'."
        )
    if is_stock_recipe(cfg):
        with noting_changes(cfg):
            adapt_stock_recipe(cfg)
    _upgrade_hooks(cfg)
    cfg.data = _DATA_DEFAULTS | cfg.data.to_dict()
    cfg.setdefault("metadata", {})
    apply_options(cfg, options or {})
    return cfg


def _recipe_named_in(cfg: Config) -> str | Path | None:
    if (name := cfg.get("recipe")) and cfg.filename:
        beside = Path(cfg.filename).parent / name
        return beside if beside.is_file() else name
    return name


def _with_recipe(cfg: Config, recipe: str | Path) -> Config:
    source = read_config(recipe)
    if inner := _recipe_named_in(source):
        source = read_config(inner)
    _undo_fitting(source)
    take_dataset_keys(source, keeps_root="data" in source)
    source.get("data", {}).pop("loaders", None)  # A recipe's own files are no part of it.
    own = cfg.to_dict()
    entries = source.to_dict() | {key: own[key] for key in _MODEL_KEYS if own.get(key)}
    joined = config_from(entries, cfg.filename)
    if not own.get("train_dataloader") or is_stock_recipe(cfg):
        # A stock config has neither key, so the user wrote them.
        added = ("data", "model_input", "fit_anchors")
        joined.merge_from_dict({key: own[key] for key in added if key in own})
    else:
        kept = cfg.data.keys() & {"root", "loaders"}
        joined.merge_from_dict({f"data.{key}": own["data"][key] for key in kept})
    if own.get("train_dataloader"):
        note_change(joined, f"Its pipelines, optimizer, schedule and hooks are those of {recipe}")
    if preprocessor := joined.get("model", {}).get("data_preprocessor"):
        preprocessor.pop("batch_augments", None)  # They belong to the recipe that is replaced.
        if type_name(preprocessor) == "PPYOLOEDetDataPreprocessor":  # It takes images of any size.
            preprocessor.type = "YOLOv5DetDataPreprocessor"
    if "import_paths" in source or "import_paths" in own:  # Either may name modules of its own.
        both = (source.to_dict(), own)
        joined.import_paths = [path for each in both for path in each.get("import_paths", ())]
        joined.custom_imports.imports = [
            n for each in both for n in each["custom_imports"]["imports"]
        ]
    return joined


def _upgrade_hooks(cfg: Config) -> None:
    """Migrate the config.py of a run by release 0.1.0."""
    hooks = cfg.setdefault("default_hooks", {})
    for hook in filter(None, hooks.values()):
        hook["type"] = _RENAMED_HOOKS.get(hook.get("type"), hook.get("type"))
    if (hooks.get("logger") or {}).get("type") == "ProgressHook":
        cfg.default_hooks.logger = {"type": "LoggerHook", "interval": 100}
        cfg.default_hooks.channels_last = {"type": "ChannelsLastHook"}
        for part in nested_dicts(cfg.visualizer):  # They name the log folder of the first start.
            part.pop("save_dir", None)


def set_fitted(cfg: Config, key: str, value: Any) -> None:
    """Set a value that holds for this data set and machine only, and note what was asked for.

    A run's config.py then follows other data, or another machine, when it is used again.
    """
    if (asked := _value_at(cfg, key)) != value:
        cfg.fitted = [*cfg.get("fitted", ()), (key, asked, value)]
        _set_at(cfg, key, value)


def _undo_fitting(cfg: Config) -> None:
    for key, asked, value in reversed(cfg.pop("fitted", ())):
        if _value_at(cfg, key) == value:  # Else the user has changed it since.
            _set_at(cfg, key, asked)
            if asked is None and key in _ABSENT_BY_DEFAULT:
                parent, _, name = key.rpartition(".")
                del _value_at(cfg, parent)[name]


def _value_at(cfg: Any, key: str) -> Any:
    for name in key.split("."):
        cfg = cfg.get(name) if cfg is not None else None
    return cfg


def _set_at(cfg: Config, key: str, value: Any) -> None:
    parent, _, name = key.rpartition(".")
    (_value_at(cfg, parent) if parent else cfg)[name] = value


def apply_options(cfg: Config, options: Mapping[str, Any]) -> None:
    for key in options:
        head, _, rest = key.partition(".")
        # mmengine would take a misspelt key in silence, and the run would go on without it.
        is_inner = bool(rest) and head in ("data", "model_input")
        # The variables of a stock config, such as `img_scale`, were used up when it was parsed.
        known = {*SETTINGS, *(() if "pipeline_size" in cfg else cfg)}
        if is_inner:
            known = {*cfg[head], *(("loaders",) if head == "data" else ())}
        if (rest.partition(".")[0] if is_inner else head) not in known:
            raise UserError(
                f"--cfg-options {key}: the config has no such key, or it takes no effect. "
                f"Expected one of: {', '.join(sorted(known))}."
            )
    try:
        cfg.merge_from_dict(dict(options))
    except (KeyError, TypeError) as error:
        raise UserError(f"--cfg-options does not fit the config: {error}") from error
    take_dataset_keys(cfg, keeps_root="data.root" in options)
