"""Obey the keys by which an OpenMMLab config names its data: `ann_file`, `indices` and so on.

They are moved from each loader's data set into `data.loaders`, so that they hold for any recipe.
"""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config

from sar_aircraft.apis.config_changes import note_change
from sar_aircraft.engine.pipelines import innermost_dataset, type_name
from sar_aircraft.errors import UserError
from sar_aircraft.labels.class_names import canonical_name
from sar_aircraft.labels.label_set import SPLITS
from sar_aircraft.models.known_types import registered_class

_KEYS = ("data_root", "ann_file", "data_prefix", "metainfo", "indices", "filter_cfg")
_VOC_FOLDERS = {"img_subdir": "JPEGImages", "ann_subdir": "Annotations"}
_REMEDY = "To use the set's own splits and classes, give --cfg-options data.loaders=None."


def take_dataset_keys(cfg: Config, *, keeps_root: bool) -> None:
    """Move the keys into `data.loaders`. Unless `keeps_root`, their folder becomes `data.root`."""
    taken = {split: keys for split in SPLITS if (keys := _pop_keys(cfg, f"{split}_dataloader"))}
    if not taken:
        return
    cfg.setdefault("data", {})
    earlier = cfg.data.to_dict().get("loaders") or {}
    loaders = {s: earlier.get(s, {}) | taken.get(s, {}) for s in SPLITS if s in earlier | taken}
    is_moved = taken.get("train", {}).keys() & {"data_root", "ann_file"}
    if is_moved and not keeps_root and (home := _home(loaders["train"])):
        cfg.data.root = str(home)
    if "train" in loaders and all(map(_is_cocos, loaders.values())):
        line = "COCO's files give way to the set's own splits, whose empty images are kept"
        note_change(cfg, line)
        kept = ("metainfo", "indices")
        loaders = {s: {k: keys[k] for k in kept if keys.get(k)} for s, keys in loaders.items()}
    if loaders := {split: keys for split, keys in loaders.items() if keys}:
        cfg.data.loaders = loaders


def _pop_keys(cfg: Config, loader: str) -> dict[str, Any]:
    if not (cfg.get(loader) or {}).get("dataset"):
        return {}
    dataset = innermost_dataset(cfg[loader])
    for key, usual in _VOC_FOLDERS.items():
        if (folder := dataset.pop(key, usual)) != usual:
            raise UserError(f"{cfg.filename}: {key}={folder!r} is unsupported. Use {usual}.")
    keys = _keys_of_own_class(dataset, cfg.get("default_scope") or "mmyolo")
    keys |= {key: dataset.pop(key) for key in _KEYS if key in dataset}
    if keys.get("data_root"):
        keys["data_root"] = str(Path(keys["data_root"]).expanduser().absolute())
    return keys


def _is_cocos(keys: Mapping[str, Any]) -> bool:
    """Whether a loader has its files from a stock base, as its author has named none."""
    stock = [(f"annotations/instances_{n}2017.json", f"{n}2017/") for n in ("train", "val")]
    return (keys.get("ann_file"), _prefix(keys)) in stock


def _keys_of_own_class(dataset: Any, scope: str) -> dict[str, Any]:
    """A user's own data set class is replaced by ours, so it may do no more than name classes."""
    keys: dict[str, Any] = {}
    for kind in reversed(getattr(registered_class(dataset, "DATASETS", scope), "__mro__", ())):
        package = kind.__module__.partition(".")[0]
        if package in ("builtins", "typing", "torch", "mmengine", "mmdet", "mmyolo"):
            continue
        if getattr(kind, "reads_image_set", False):
            return {}
        if methods := [name for name, value in vars(kind).items() if callable(value)]:
            raise UserError(
                f"The data set {type_name(dataset)} has its own {methods[0]}, which cannot be "
                "used here. Use CocoDataset, or give the set's folder to --data."
            )
        if "METAINFO" in vars(kind):
            keys["metainfo"] = {"classes": kind.METAINFO.get("classes")}
    return keys


def names_own_files(cfg: Config) -> bool:
    loaders = (cfg.get("data") or {}).get("loaders") or {}
    return any(keys.get("ann_file") for keys in loaders.values())


def selection_for(cfg: Config, root: Path) -> tuple[dict[str, Any], list[str]]:
    """The `Selection` that a config makes in one set, and a line for whatever is not obeyed."""
    loaders = cfg.data.to_dict().get("loaders") or {}
    home = _home(loaders.get("train", {}))
    files = {
        split: _paths(keys, home, root) for split, keys in loaders.items() if keys.get("ann_file")
    }
    files, lines = _present(files, loaders, root, is_elsewhere=home not in (None, root))
    selection: dict[str, Any] = {}
    for split, keys in loaders.items():
        entry: dict[str, Any] = {key: str(path) for key, path in files.get(split, {}).items()}
        if keys.get("indices") is not None:
            entry["indices"] = keys["indices"]
        if split == "train" and (filters := keys.get("filter_cfg")):
            if split in files:
                entry["filter_cfg"] = _filters(filters)
            elif filters.get("filter_empty_gt"):
                lines.append("filter_cfg is not used: images with no objects are kept.")
        selection |= {split: entry} if entry else {}
    if "val" in files and selection.get("test") == selection["val"]:
        del selection["test"]
    if classes := _classes(loaders):
        selection["classes"] = classes
    return selection, lines


def _present(
    files: Mapping[str, dict[str, Path]],
    loaders: Mapping[str, Any],
    root: Path,
    *,
    is_elsewhere: bool,
) -> tuple[dict[str, dict[str, Path]], list[str]]:
    """The files that exist. One may be absent only if it is COCO's, or if this is another set."""
    found = {split: paths for split, paths in files.items() if paths["ann_file"].is_file()}
    absent = {split: files[split]["ann_file"] for split in files if split not in found}
    is_other_set = is_elsewhere and "train" in absent
    is_other_set &= not any(paths["ann_file"].is_relative_to(root) for paths in found.values())
    for split, path in absent.items():
        if _is_cocos(loaders[split]):
            continue
        if not is_other_set or any(each.name == path.name for each in root.rglob("*")):
            raise UserError(
                f"{path}: no such file, though {split}_dataloader names it as its ann_file. "
                f"Correct that, or data_root or --data. {_REMEDY}"
            )
    found = {} if is_other_set else found
    for paths in found.values():
        if paths["ann_file"].suffix.lower() not in (".json", ".txt"):
            raise UserError(f"{paths['ann_file']}: expected COCO JSON or a VOC list. {_REMEDY}")
    names = ", ".join(dict.fromkeys(path.name for path in absent.values()))
    rest = "It is not used." if found else "The set's own splits are used."
    return found, [f"The config names {names}, which the set lacks. {rest}"] * bool(absent)


def _home(keys: Mapping[str, Any]) -> Path | None:
    """The folder of the set that the config was written for, if it says."""
    ann_file = Path(keys.get("ann_file") or "")
    if keys.get("data_root") and not ann_file.is_absolute():
        return Path(keys["data_root"])
    if not (keys.get("ann_file") and (prefix := _prefix(keys))):
        return None
    paths = (Path(keys.get("data_root") or "", each) for each in (ann_file.parent, prefix))
    return Path(os.path.commonpath([path.absolute() for path in paths]))


def _prefix(keys: Mapping[str, Any]) -> str | None:
    prefixes = keys.get("data_prefix") or {}
    return prefixes.get("sub_data_root", prefixes.get("img"))


def _paths(keys: Mapping[str, Any], home: Path | None, root: Path) -> dict[str, Path]:
    """Where a loader's labels and images lie, if the set at `home` now lies at `root`."""
    given = {"ann_file": keys["ann_file"], "image_folder": _prefix(keys)}
    paths = {}
    for key, name in given.items():
        if name is not None:
            path = Path(keys.get("data_root") or ("" if home else root), name).absolute()
            is_inside = home and path.is_relative_to(home)
            paths[key] = root / path.relative_to(home) if home and is_inside else path
    return paths


def _filters(given: Mapping[str, Any]) -> dict[str, Any]:
    used = {key: value for key, value in given.items() if value}
    if unknown := used.keys() - {"filter_empty_gt", "min_size"}:
        raise UserError(f"filter_cfg.{min(unknown)} is unsupported. Set it to None.")
    return used


def _classes(loaders: Mapping[str, Any]) -> list[str]:
    lists = []
    for keys in loaders.values():
        if classes := (keys.get("metainfo") or {}).get("classes"):
            # ("ship") is a common slip for ("ship",), and mmdet takes it.
            lists.append([*map(canonical_name, [classes] if isinstance(classes, str) else classes)])
    if any(each != lists[0] for each in lists):
        raise UserError("The config's loaders have different metainfo.classes. Give them the same.")
    return lists[0] if lists else []
