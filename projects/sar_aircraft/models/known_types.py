"""Which types a checkpoint may name without a config that vouches for them.

mmengine imports and calls any dotted name that is given as a type, and a few registered classes
run config files or load other files. So a model's config from a file that anyone may have written
can name only the network parts of this project, mmdet, mmyolo and mmcv.
"""

from collections.abc import Collection
from typing import Any

import mmdet.registry
import mmengine.registry
import mmyolo.registry

from sar_aircraft.errors import UserError

_SCOPES = {"mmdet": mmdet.registry, "mmyolo": mmyolo.registry, "mmengine": mmengine.registry}
_MMDET_PARTS = (
    "backbones data_preprocessors dense_heads detectors layers losses necks roi_heads task_modules"
)
_KNOWN_MODULES = (
    *("sar_aircraft.", "mmyolo.models.", "mmcv.cnn.", "torch.nn."),
    *(f"mmdet.models.{part}." for part in _MMDET_PARTS.split()),
)
# Their constructors evaluate text, run a config, or load a file or a model by name.
_EXCLUDED_MODULES = (
    "mmdet.models.dense_heads.atss_vlfusion_head",
    "mmdet.models.detectors.d2_wrapper",
    "mmdet.models.detectors.kd_one_stage",
    "mmdet.models.detectors.lad",
    "mmdet.models.task_modules.tracking",
)
_OPERATORS = ("nms", "soft_nms", "RoIAlign", "DCN", "DCNv2")


def registered_class(entry: Any, registry: str = "MODELS", scope: str = "mmyolo") -> Any:
    """The class that a config entry names, or None. Nothing that the entry names is imported."""
    name = entry.get("type") if isinstance(entry, dict) else None
    if not isinstance(name, str):
        return name
    prefix, _, name = name.rpartition(".")
    if (package := _SCOPES.get(prefix or entry.get("_scope_", scope))) is None:
        return None
    own = getattr(package, registry)
    own.import_from_location()
    return own.module_dict.get(name) or own.root.module_dict.get(name)


def builds(entry: Any, base: type, scope: str = "mmyolo") -> bool:
    """Whether a config entry names this class of model part, or a subclass of it."""
    found = registered_class(entry, scope=scope)
    return isinstance(found, type) and issubclass(found, base)


def require_known(part: dict[str, Any], source: object, vouched: Collection[str] = ()) -> None:
    """Refuse an entry of a stored config whose type is neither known nor `vouched` for."""
    scope = part.get("_scope_", "mmyolo")
    for name in (part[key] for key in ("type", "base_type") if key in part):
        if isinstance(name, str) and scope in (*_SCOPES,) and (name in vouched or _is_known(name)):
            continue
        raise UserError(
            f"{source}: its model names the type {name!r} of {scope!r}, which is not built from a "
            "checkpoint alone. If you trust it, give the config that names that type: --config "
            "FILE for `detect` and `export`."
        )
    if scope not in (*_SCOPES,):
        raise UserError(f"{source}: its model names the unknown scope {scope!r}.")


def _is_known(name: str) -> bool:
    found = {
        registered_class({"type": name}, registry, scope)
        for registry in ("MODELS", "TASK_UTILS")
        for scope in ("mmdet", "mmyolo")
    }
    modules = [each.__module__ for each in found - {None}]
    is_safe = (
        m.startswith(_KNOWN_MODULES) and not m.startswith(_EXCLUDED_MODULES) for m in modules
    )
    return name in _OPERATORS or (bool(modules) and all(is_safe))
