"""The one or more data sets that a config's `data` entry names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from mmengine import Config

from sar_aircraft.apis.dataset_keys import selection_for
from sar_aircraft.datasets.image_set import labels_at
from sar_aircraft.errors import UserError
from sar_aircraft.labels.class_names import respellings
from sar_aircraft.labels.formats.reading import has_outlines, upright_only
from sar_aircraft.labels.joint_splits import split_together
from sar_aircraft.labels.label_set import LabelSet
from sar_aircraft.labels.selection import Selection
from sar_aircraft.labels.splits import Members, Split
from sar_aircraft.models.description import is_recognizer, is_rotated

type Roots = str | Path | Sequence[str | Path]
_PER_SET_KEYS = ("pixel_values", "bands", "resolution", "label_offset")


@dataclass(frozen=True)
class DataSet:
    """One set's labels, and the config's `data` options for it."""

    root: str
    name: str
    """Tells the set from the others of its run, in tables and folder names."""
    index: int
    labels: LabelSet
    rotated: bool
    """Whether its rotated labels are used. They are for a rotated model, if the set has any."""
    reading: Mapping[str, Any] = field(default_factory=dict)
    """The `pixel_values` and `bands` that its samples have from the config."""
    resolution: float | None = None
    label_offset: Sequence[float] | None = None
    splits: Mapping[str, Split] = field(default_factory=dict)
    selection: Selection = field(default_factory=dict)
    changes: Sequence[str] = ()
    """A line for each of the config's data settings that does not hold for this set."""

    def notes(self) -> list[str]:
        return [*(f"{self.root}: {line}" for line in self.changes), *self.labels.shown_notes()]


def roots_of(cfg: Config) -> list[str]:
    return _absolute(cfg.data.root)


def set_roots(cfg: Config, data: Roots) -> None:
    """Point a config at other data. Sets that it names already keep their own options."""
    before, roots = roots_of(cfg), _absolute(data)
    if len(before) > 1 and roots != before and set(roots) <= set(before):
        for key in _PER_SET_KEYS:
            if _is_per_set(key, cfg.data.get(key), len(before)):
                values = dict(zip(before, _per_set(cfg, key, len(before)), strict=True))
                cfg.data[key] = [values[r] for r in roots] if roots[1:] else values[roots[0]]
    cfg.data.root = roots if roots[1:] else roots[0]


def read_data_sets(
    cfg: Config, *, rotated: bool | None = None, classes: Sequence[str] = ()
) -> list[DataSet]:
    """Read each set's labels. `rotated` defaults to whether the model gives rotated boxes.

    A class is spelt as in `classes`, which are a trained model's, or as in the first set with it.
    """
    roots = roots_of(cfg)
    if roots[1:] and is_recognizer(cfg.get("model", {})):
        raise UserError(
            f"{cfg.filename}: a recogniser takes one data set, not {len(roots)}. Put the class "
            "folders of all of them into one folder."
        )
    options = {key: _per_set(cfg, key, len(roots)) for key in _PER_SET_KEYS}
    for offset in options["label_offset"]:
        _check_offset(offset)
    rotated = is_rotated(cfg.model) if rotated is None else rotated
    sets, known = [], list(classes)
    for index, (root, name) in enumerate(zip(roots, set_names(roots), strict=True)):
        selection, changes = selection_for(cfg, Path(root).resolve())
        if fold := cfg.data.get("fold"):
            selection["fold"] = {**fold, "seed": cfg.data.split_seed}
        own = {key: values[index] for key, values in options.items() if values[index] is not None}
        reading = {key: own.pop(key) for key in ("pixel_values", "bands") if key in own}
        labels = labels_at(root, rotated=rotated, selection=selection, **reading)
        names = {*labels.declared_classes, *labels.classes_seen()}
        if renamed := respellings(names, known):
            selection["renamed"] = renamed
            changes += [f"Its class {old!r} counts as {new!r}." for old, new in renamed.items()]
            labels = labels_at(root, rotated=rotated, selection=selection, **reading)
        known += sorted(names - renamed.keys())
        own |= {"reading": reading, "selection": selection, "changes": changes}
        sets.append(DataSet(root, name, index, labels, rotated and has_outlines(labels), **own))
    return sets


def with_new_splits(
    sets: Sequence[DataSet], seed: int, remembered: Members | None = None
) -> list[DataSet]:
    """`remembered` are the splits of the checkpoint that training starts from."""
    splits = split_together([each.labels for each in sets], seed, remembered)
    return [replace(each, splits=own) for each, own in zip(sets, splits, strict=True)]


def require_rotated_labels(sets: Sequence[DataSet]) -> None:
    """A rotated model can learn from upright labels only beside rotated ones."""
    if not any(each.rotated for each in sets):
        raise upright_only(sets[0].root)


def set_names(roots: Sequence[str]) -> list[str]:
    """Each set's folder name, with as many parent folders as it takes to tell them apart."""
    paths = [Path(root).parts[1:] for root in roots]
    for depth in range(1, max(map(len, paths)) + 1):
        names = ["-".join(parts[-depth:]) for parts in paths]
        if len({name.casefold() for name in names}) == len(names):
            return names
    return [f"set{number}" for number in range(1, len(roots) + 1)]


def file_for_set(path: Path, name: str) -> Path:
    """With several sets, the one results file that a user names stands for one for each set."""
    return path.with_stem(f"{path.stem}_{name}") if name else path


def _absolute(data: Roots) -> list[str]:
    given = [data] if isinstance(data, str | Path) else data
    if not (isinstance(given, list | tuple) and given) or not all(
        isinstance(root, str | Path) and root for root in given
    ):
        raise UserError(f"data.root={data!r}: expected a data set's folder, or a list of them.")
    paths = [Path(root).expanduser().absolute() for root in given]
    paths = [path.resolve() if ".." in path.parts else path for path in paths]
    if len({path.resolve() for path in paths}) < len(paths):
        raise UserError(f"A data set is given twice in: {', '.join(map(str, given))}.")
    return [*map(str, paths)]


def _is_per_set(key: str, value: Any, count: int) -> bool:
    """Bands and an offset are lists themselves, so theirs is a list of lists."""
    if not isinstance(value, list | tuple):
        return False
    if key not in ("bands", "label_offset"):
        return True
    if any(each is None or isinstance(each, list | tuple) or "," in str(each) for each in value):
        return True
    if key == "bands" and len(value) == count > 1:
        raise UserError(
            f"data.bands={list(value)} could mean these bands of every set, or one for each. "
            f"Write {','.join(map(str, value))!r} for the first, or "
            f"{[[each] for each in value]} for the second."
        )
    return False


def _per_set(cfg: Config, key: str, count: int) -> list[Any]:
    value = cfg.data.get(key)
    if not _is_per_set(key, value, count):
        return [value] * count
    if len(value) != count:
        raise UserError(
            f"data.{key}={value!r} has values for {len(value)} data sets, but the run has {count}. "
            "Give one value for all, or one for each, with --cfg-options."
        )
    return list(value)


def _check_offset(offset: Any) -> None:
    if offset is None:
        return
    is_pair = isinstance(offset, list | tuple) and len(offset) == 2
    if not (is_pair and all(isinstance(v, int | float) and np.isfinite(v) for v in offset)):
        raise UserError(f"data.label_offset={offset!r}: expected [dx,dy], in image pixels.")
