"""The images of one split, as a config names them and as one model reads them."""

import copyreg
import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, cast

from sar_aircraft.errors import UserError
from sar_aircraft.imagery.bands import BandChoice
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.labels.blocks import (
    SPLIT_MARK,
    GriddedScene,
    in_readable_parts,
    parse_block_name,
)
from sar_aircraft.labels.folds import with_fold
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.labels.formats.reading import has_outlines
from sar_aircraft.labels.label_set import LabelSet, Sample
from sar_aircraft.labels.selection import Selection, select_labels
from sar_aircraft.labels.splits import own_splits, training_pool

# Loader workers that are not forked get the labels by pickle, which refuses their `extras`.
copyreg.pickle(cast(Any, MappingProxyType), lambda extras: (dict, (dict(extras),)))

_already_read: ContextVar[dict[Any, LabelSet]] = ContextVar("already_read")


@contextmanager
def reading_once() -> Iterator[None]:
    """Within this block, the config and each of its data loaders share one reading of a set."""
    token = _already_read.set(_already_read.get({}))
    try:
        yield
    finally:
        _already_read.reset(token)


def labels_at(
    root: str | Path,
    *,
    rotated: bool = False,
    selection: Selection | None = None,
    pixel_values: str = "auto",
    bands: BandChoice = None,
) -> LabelSet:
    """A set's labels, or those of them that a config selects, with how its scenes are read.

    With `rotated`, they are its rotated ones if it has any.
    """
    known, path = _already_read.get({}), Path(root).expanduser().resolve()
    chosen = dict(selection or {})
    if (key := (path, rotated, json.dumps([chosen, pixel_values, bands], sort_keys=True))) in known:
        return known[key]
    if fold := chosen.pop("fold", None):
        reading: dict[str, Any] = {"pixel_values": pixel_values, "bands": bands}
        known[key] = with_fold(
            labels_at(root, rotated=rotated, selection=chosen, **reading), **fold
        )
    else:
        labels = select_labels(path, chosen, lambda: _whole_set(root, rotated))
        known[key] = labels.read_as(pixel_values, bands)
    return known[key]


def _whole_set(root: str | Path, rotated: bool) -> LabelSet:
    known, path = _already_read.get({}), Path(root).expanduser().resolve()
    if (path, rotated) not in known:
        known[path, rotated] = labels = read_labels(Path(root), rotated=rotated, or_upright=True)
        if not has_outlines(labels):
            known.setdefault((path, False), labels)
    return known[path, rotated]


@dataclass(frozen=True)
class ImageSet:
    """The images of one split, and how one model reads them."""

    samples: list[Sample]
    classes: tuple[str, ...]
    model_input: ModelInput
    rotated: bool = False
    splits: Mapping[str, list[Sample]] = field(default_factory=dict)
    """Every split of the data set, this one included."""
    name: str = ""
    index: int = 0
    """The data set's place among those of its run."""
    label_offset: Sequence[float] | None = None
    """(dx, dy) in image pixels, to score with. None takes what the model has learnt for `index`."""
    selection: Selection | None = None

    @classmethod
    def from_config(
        cls,
        root: str,
        split: str,
        classes: Sequence[str],
        model_input: Mapping[str, Any],
        held_out: Mapping[str, Sequence[str]] | None = None,
        only: Sequence[str] | None = None,
        left_out: Collection[str] = (),
        selection: Selection | None = None,
        pixel_values: str = "auto",
        bands: BandChoice = None,
        rotated: bool = False,
        **fields: Any,
    ) -> ImageSet:
        """Read the `images` entry that `prepare_config` gives a data set.

        Args:
            root: The data set's folder.
            split: `train`, `val` or `test`.
            classes: The class names, in the model's order.
            model_input: The fields of a `ModelInput`.
            held_out: For each split that was drawn from the training list, the names of its
                images or blocks.
            only: The names of the split's images to keep. Defaults to all.
            left_out: The names of training images that another data set holds out.
            selection: The label files, images and classes that the config picks from the set.
            pixel_values: What the scenes' values are; see `SceneRef`.
            bands: The bands to read.
            rotated: Use the set's rotated labels.
            **fields: `name`, `index` and `label_offset`.
        """
        labels = labels_at(
            root, rotated=rotated, selection=selection, pixel_values=pixel_values, bands=bands
        )
        splits = own_splits(labels)
        if held_out:
            pool = {sample.name: sample for sample in training_pool(labels)}
            drawn = {
                name: _in_order(_drawn(pool, names, name), names, root)
                for name, names in held_out.items()
            }
            taken = {sample.scene_name for samples in drawn.values() for sample in samples}
            rest = (sample for name, sample in pool.items() if name not in taken)
            splits |= {"train": in_readable_parts(rest, for_training=True)} | drawn
        if leaking := {*left_out}:
            splits["train"] = [sample for sample in splits["train"] if sample.name not in leaking]
        samples = splits[split] if only is None else _in_order(splits[split], only, root)
        return cls(
            samples,
            tuple(classes),
            ModelInput(**model_input),
            rotated,
            splits,
            selection=selection,
            **fields,
        )

    @classmethod
    def of(cls, images: ImageSet | Mapping[str, Any]) -> ImageSet:
        return images if isinstance(images, ImageSet) else cls.from_config(**images)

    def reading(self) -> dict[str, Any]:
        """How the set was read, as plain data and as `labels_at` takes it."""
        first = self.samples[0]
        settings = {"pixel_values": first.values, "bands": first.bands, "selection": self.selection}
        return json.loads(json.dumps(settings))


def _drawn(pool: Mapping[str, Sample], names: Sequence[str], split: str) -> list[Sample]:
    """The images and blocks of these names, as `make_splits` gave them to a split."""
    samples = in_readable_parts((pool[name] for name in names if name in pool), for_training=False)
    tiles = defaultdict(list)
    for name in names:
        if name not in pool and (parsed := parse_block_name(name)) and parsed[0] in pool:
            tiles[parsed[:2]].append(parsed[2])
    for (scene, mark), some in tiles.items():
        gap = mark == SPLIT_MARK and split != "train"
        samples += GriddedScene(pool[scene]).blocks(some, mark, gap=gap)
    return samples


def _in_order(samples: Sequence[Sample], names: Sequence[str], root: str) -> list[Sample]:
    by_name = {sample.name: sample for sample in samples}
    if absent := [name for name in names if name not in by_name]:
        raise UserError(
            f"{root}: no longer has the image {absent[0]} that the config names. "
            "Prepare the config again, or give it to `sar-aircraft train`."
        )
    return [by_name[name] for name in names]


def image_sets_of(dataset: Any) -> list[ImageSet]:
    """The images of a data set, which may stand inside wrappers such as `RepeatDataset`."""
    if not hasattr(dataset, "images"):
        return image_sets_of(dataset.dataset)
    return getattr(dataset, "sets", None) or [dataset.images]


def balancing_repeats(sizes: Sequence[int]) -> list[int]:
    """How many times to repeat each set so that all are about as large as the largest."""
    return [round(max(sizes) / size) for size in sizes]
