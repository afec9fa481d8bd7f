"""Find and read configs."""

from collections.abc import Mapping
from pathlib import Path
from pprint import pformat
from typing import Any

from mmengine import Config

from sar_aircraft.errors import UserError

_PREFIX = "sar_aircraft::"
_REQUIRED_KEYS = ("data", "model", "model_input", "train_cfg", "train_dataloader")
_OPTIONAL_KEYS = frozenset(
    {"auto_scale_lr", "find_unused_parameters", "load_from", "resume", "sync_bn", "work_dir"}
)


def bundled_configs() -> Path:
    """A wheel holds them in the package; a checkout, at its top."""
    package = Path(__file__).parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parents[1] / "configs"


_upstream_cfg_path = Config._get_cfg_path


def _cfg_path(base: str, filename: str) -> tuple[str, str | None]:
    if base.startswith(_PREFIX):
        return str(bundled_configs() / base.removeprefix(_PREFIX)), None
    return _upstream_cfg_path(base, filename)


# Lets any config inherit from ours as it does from `mmdet::`; mmengine's list of packages is fixed.
Config._get_cfg_path = staticmethod(_cfg_path)


def find_config(name: str | Path) -> Path:
    """A file, or a bundled config by its path in configs/."""
    bundled = bundled_configs() / str(name).removeprefix(_PREFIX).removeprefix("configs/")
    for path in (Path(name).expanduser(), bundled):
        if path.is_file():
            return path
    raise UserError(
        f"{name}: no such config. Give a file, or a bundled one such as fast/compact.py "
        f"(they are in {bundled_configs()})."
    )


def load_config(name: str | Path, options: Mapping[str, Any] | None = None) -> Config:
    path = find_config(name)
    try:
        cfg = Config.fromfile(path, format_python_code=False)
    except Exception as error:  # A config is a program: it can raise anything.
        reason = " ".join(str(error).split())
        raise UserError(
            f"{path}: not a working config ({type(error).__name__}: {reason})."
        ) from error
    if missing := [key for key in _REQUIRED_KEYS if key not in cfg]:
        raise UserError(
            f"{path}: has no {', '.join(missing)}. Inherit from one of ours, as in "
            f"_base_ = '{_PREFIX}fast/compact.py'."
        )
    apply_options(cfg, options or {})
    return cfg


def is_recognizer(model: Mapping[str, Any]) -> bool:
    return str(model.get("type")).endswith("Recognizer")


def is_rotated(model: Mapping[str, Any]) -> bool:
    head = str((model.get("bbox_head") or {}).get("type"))
    return head.rpartition(".")[2] in ("RotatedQualityHead", "R3DetHead")


def config_text(entries: Mapping[str, Any]) -> str:
    return "".join(
        f"{key} = {pformat(value, sort_dicts=False)}\n" for key, value in entries.items()
    )


def apply_options(cfg: Config, options: Mapping[str, Any]) -> None:
    for key in options:
        head, _, rest = key.partition(".")
        # mmengine would take a misspelt key in silence, and the run would go on without it.
        is_inner = bool(rest) and head in ("data", "model_input")
        known = set(cfg[head]) if is_inner else {*cfg, *_OPTIONAL_KEYS}
        if (rest.partition(".")[0] if is_inner else head) not in known:
            raise UserError(
                f"--cfg-options {key}: the config has no such key. "
                f"Expected one of: {', '.join(sorted(known))}."
            )
    try:
        cfg.merge_from_dict(dict(options))
    except (KeyError, TypeError) as error:
        raise UserError(f"--cfg-options does not fit the config: {error}") from error
