"""Note, in a config's `changes`, each setting that is not used as it was written."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import SequenceMatcher
from typing import Any

from mmengine import Config

SETTINGS = frozenset(
    """
    activation_checkpointing amp auto_scale_lr compile custom_hooks data default_hooks
    default_scope efficient_conv_bn_eval env_cfg experiment_name find_unused_parameters fit_anchors
    load_from log_level log_processor metadata model model_input model_wrapper_cfg optim_wrapper
    param_scheduler randomness resume sync_bn test_cfg test_dataloader test_evaluator train_cfg
    train_dataloader val_cfg val_dataloader val_evaluator visualizer work_dir
    """.split()  # noqa: SIM905
)
"""The keys of a config that take effect. Any other is a variable, from which some were made."""

_WATCHED = (
    *("model", "train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler"),
    *("default_hooks", "custom_hooks", "env_cfg"),
)
# These say where a value came from, or are filled in for each run.
_UNWATCHED_KEYS = ("_scope_", "images", "cache_dir", "model_input", "batch_pixels")
_LONGEST_VALUE = 90


def note_change(cfg: Config, line: str) -> None:
    cfg.changes = list(dict.fromkeys((*cfg.get("changes", ()), line)))


@contextmanager
def noting_changes(cfg: Config) -> Iterator[None]:
    """Note what the block changes or removes."""
    before = cfg.to_dict()
    yield
    after = cfg.to_dict()
    for key in _WATCHED:
        for line in _differences(before.get(key), after.get(key), key):
            note_change(cfg, line)


def _differences(old: Any, new: Any, path: str) -> Iterator[str]:
    if old == new or old in (None, "auto"):
        return
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        if is_replaced := _kind(old) not in (_kind(new), ""):
            yield f"{path}: {_kind(old)} becomes {_kind(new)}"
        for key, value in old.items():
            if key not in ("type", *_UNWATCHED_KEYS) and (key in new or not is_replaced):
                yield from _differences(value, new.get(key), f"{path}.{key}")
        for key in new if path.startswith("model.") else ():  # These overrule a class's defaults.
            if key not in old:
                yield f"{path}.{key} is set to {_shown(new[key])}"
    elif _is_steps(old) and isinstance(new, list | tuple):
        matcher = SequenceMatcher(None, [*map(_kind, old)], [*map(_kind, new)], autojunk=False)
        for _, start, end, new_start, new_end in matcher.get_opcodes():
            others = dict(zip(range(start, end), new[new_start:new_end], strict=False))
            for index in range(start, end):
                yield from _differences(old[index], others.get(index), f"{path}.{index}")
    elif new is None:
        if old is not False:
            yield f"{path}: {_shown(old)} is left out"
    elif _shown(old, None) != _shown(new, None):
        yield f"{path}: {_shown(old)} becomes {_shown(new)}"


def _is_steps(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(isinstance(each, Mapping) for each in value)


def _kind(entry: Any) -> str:
    return str(entry.get("type", "")) if isinstance(entry, Mapping) else ""


def _shown(value: Any, longest: int | None = _LONGEST_VALUE) -> str:
    text = _kind(value) or str(value).replace("(", "[").replace(")", "]")
    return text if longest is None or len(text) <= longest else text[: longest - 3] + "..."
