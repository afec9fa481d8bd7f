"""The label files, images and classes that a config picks from a data set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sar_aircraft.errors import UserError
from sar_aircraft.labels.class_names import letters_and_digits
from sar_aircraft.labels.formats import coco, read_labels
from sar_aircraft.labels.formats.layout import Layout, listed_stem, read_lines
from sar_aircraft.labels.label_set import SPLITS, LabelSet, Sample
from sar_aircraft.labels.problems import Place, Problem

Selection = Mapping[str, Any]
"""`classes`, and for each split its `ann_file`, `image_folder`, `filter_cfg` and `indices`.

`renamed` gives a class the spelling that another set has for it, and `fold` has the arguments of
`with_fold`. Any of these may be absent. Paths are absolute.
"""


@dataclass
class SelectedLabels(LabelSet):
    origins: dict[str, str] = field(default_factory=dict)
    """For each split that the config shaped, how it did."""


class _PrefixLayout(Layout):
    """Finds each image exactly where a config's `data_prefix` says that it is."""

    def __init__(self, ann_file: Path, image_folder: Path) -> None:
        super().__init__(ann_file)  # A file has nothing to list.
        self.root = image_folder

    def find_image(self, name: str, *_: Any, **__: Any) -> Path:
        return self.root / name.replace("\\", "/")


def select_labels(root: Path, selection: Selection, own: Callable[[], LabelSet]) -> LabelSet:
    """Read what a config selects. `own` reads the whole set, for splits that have no file."""
    labels = _select(root, selection, own) if selection.keys() - {"renamed"} else own()
    return _renamed(labels, selection["renamed"]) if "renamed" in selection else labels


def _renamed(labels: LabelSet, names: Mapping[str, str]) -> LabelSet:
    def respelt(sample: Sample) -> Sample:
        objects = (
            found._replace(name=names.get(found.name, found.name)) for found in sample.objects
        )
        return replace(sample, objects=tuple(objects))

    return replace(
        labels,
        splits={split: [*map(respelt, samples)] for split, samples in labels.splits.items()},
        declared_classes=tuple(names.get(name, name) for name in labels.declared_classes),
        coco_category_ids={
            split: {names.get(name, name): number for name, number in ids.items()}
            for split, ids in labels.coco_category_ids.items()
        },
    )


def _select(root: Path, selection: Selection, own: Callable[[], LabelSet]) -> SelectedLabels:
    entries = {name: selection[name] for name in SPLITS if name in selection}
    named = {name: _read(entry) for name, entry in entries.items() if "ann_file" in entry}
    first = named.get("train") or own()
    labels = SelectedLabels(root, first.format)
    taken = {sample.image.resolve() for each in named.values() for sample in each.samples}
    for name in SPLITS:
        if source := named.get(name):
            samples = source.samples
            labels.origins[name] = f"the config's {Path(entries[name]['ann_file']).name}"
            ids = next(iter(source.coco_category_ids.values()), None)
        elif "train" not in named:
            samples = [s for s in first.splits.get(name, ()) if s.image.resolve() not in taken]
            ids = first.coco_category_ids.get(name)
        else:
            continue
        labels.splits[name] = [replace(s, name=_name_in(root, s.image)) for s in samples]
        labels.coco_category_ids |= {name: ids} if ids else {}
    for source in {id(each): each for each in (first, *named.values())}.values():
        labels.problems += source.problems
        labels.declare(source.declared_classes)
    if classes := selection.get("classes"):
        _keep_classes(labels, classes)
    for name, entry in entries.items():
        _keep_images(labels, name, entry)
    labels.splits = {name: samples for name, samples in labels.splits.items() if samples}
    return labels


def _read(entry: Mapping[str, Any]) -> LabelSet:
    ann_file, folder = Path(entry["ann_file"]), entry.get("image_folder")
    if ann_file.suffix.lower() == ".txt":
        return _listed(ann_file, read_labels(Path(folder or ann_file.parents[2])))
    if not folder:
        return read_labels(ann_file)
    labels = coco.read(_PrefixLayout(ann_file, Path(folder)), [ann_file])
    for place, image in labels.missing_images:
        labels.error(place, f"the image {image} is missing. Check the config's data_prefix.")
    labels.require_no_errors()
    return labels


def _listed(listing: Path, labels: LabelSet) -> LabelSet:
    """The images that one of VOC's lists names, in its order."""
    by_stem, samples = {sample.path.stem: sample for sample in labels.samples}, []
    for place, line in read_lines(listing):
        if (stem := listed_stem(line)) not in by_stem:
            raise UserError(f"{place}: {labels.root} has no labelled image called {stem}.")
        samples.append(by_stem[stem])
    return replace(labels, splits={"train": samples}, problems=[])


def _name_in(root: Path, image: Path) -> str:
    return (image.relative_to(root) if image.is_relative_to(root) else image).as_posix()


def _keep_classes(labels: SelectedLabels, classes: Sequence[str]) -> None:
    """As in mmdet, the objects of any other class are background."""
    present = {*labels.declared_classes, *labels.classes_seen()}
    others = sorted(present - {*classes})
    spellings = {*map(letters_and_digits, others)}
    absent = [name for name in classes if name not in present]
    if len(absent) == len(classes) or spellings & {*map(letters_and_digits, absent)}:
        raise UserError(
            f"{labels.root}: has the classes {', '.join(sorted(present))}, but the config's "
            f"metainfo names {', '.join(absent)}. Correct or remove its classes."
        )
    labels.declared_classes = tuple(classes)
    for samples in labels.splits.values():
        samples[:] = [
            replace(s, objects=tuple(found for found in s.objects if found.name in classes))
            for s in samples
        ]
    labels.coco_category_ids = {
        split: {name: number for name, number in ids.items() if name in classes}
        for split, ids in labels.coco_category_ids.items()
    }
    if others:
        text = f"the config's metainfo leaves out {', '.join(others)}, which count as background."
        labels.problems.insert(0, Problem(Place(labels.root), text, is_error=False))


def _keep_images(labels: SelectedLabels, split: str, entry: Mapping[str, Any]) -> None:
    """mmengine filters first, and then takes `indices` of what is left."""
    samples, origin = labels.splits.get(split, []), labels.origins.get(split, "the data set's own")
    kept = [sample for sample in samples if _passes(sample, entry.get("filter_cfg") or {})]
    if len(kept) < len(samples):
        origin += f", less {len(samples) - len(kept)} by filter_cfg"
    if (indices := entry.get("indices")) is not None:
        if not samples and (split == "train" or labels.splits.get("val")):
            return
        places = range(min(indices, 0), max(indices, 0)) if isinstance(indices, int) else indices
        if not places or not all(
            isinstance(n, int) and -len(kept) <= n < len(kept) for n in places
        ):
            raise UserError(
                f"{split}_dataloader.dataset.indices={indices!r} does not fit the {len(kept)} "
                f"images that {labels.root} has for that split."
            )
        kept = [*{kept[place].name: kept[place] for place in places}.values()]
        origin += ", cut by the config's indices"
    labels.splits[split], labels.origins[split] = kept, origin


def _passes(sample: Sample, filter_cfg: Mapping[str, Any]) -> bool:
    is_large_enough = min(sample.width, sample.height) >= filter_cfg.get("min_size", 0)
    return is_large_enough and bool(sample.objects or not filter_cfg.get("filter_empty_gt"))
