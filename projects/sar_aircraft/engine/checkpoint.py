"""The checkpoint format: tensors and plain data, laid out as mmengine's. See docs/formats.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sar_aircraft.compat.checkpoint_loaders import load_file
from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.errors import UserError
from sar_aircraft.files import atomic_write, content_key
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.labels.label_set import SPLITS, LabelSet, Sample
from sar_aircraft.labels.splits import Members, Split, make_splits, members
from sar_aircraft.metadata import ModelMetadata
from sar_aircraft.shipped import find_model

FORMAT_VERSION = 4
LAST, BEST = "last.pth", "best.pth"
OFFSET_KEY = "bbox_head.label_offset"
_DEFAULT_STRIDE = 8
_METADATA_KEYS = (
    *("model_input", "coverage", "threshold", "at_sea_level"),
    *("finest_resolution", "common_class", "notice"),
)


def read_plain(path: Path) -> dict[str, Any]:
    """Any torch file of tensors and plain data. Nothing in it is run."""
    try:
        content = load_file(path)
    except Exception as error:  # Damaged bytes surface as almost any type.
        raise UserError(
            f"{path}: not a checkpoint of tensors and plain data. It is damaged, or holds Python "
            "objects, which are never loaded because they can run code."
        ) from error
    if not isinstance(content, dict):
        raise UserError(f"{path}: holds a {type(content).__name__}, expected a checkpoint.")
    return content


def write_plain(content: dict[str, Any], path: Path) -> None:
    # torch hides the cause of a write that fails, so it does not get the file.
    torch.save(content, buffer := BytesIO())
    with atomic_write(path) as scratch:
        scratch.write_bytes(buffer.getbuffer())


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    metadata: ModelMetadata
    """Without the fields that follow from the network."""
    model: dict[str, Any]
    split_seed: int
    sets: tuple[Members, ...]
    """The splits of each data set that it was trained on."""
    content: dict[str, Any]

    @classmethod
    def read(cls, model: str | Path) -> Checkpoint:
        path = find_model(model)
        return cls.of(read_plain(path), path)

    @classmethod
    def of(cls, content: dict[str, Any], path: Path) -> Checkpoint:
        try:
            meta = content["meta"]
            if meta["sar_aircraft_format"] > FORMAT_VERSION:
                raise UserError(
                    f"{path}: written in checkpoint format {meta['sar_aircraft_format']}; this "
                    f"release reads up to {FORMAT_VERSION}. Upgrade sar-aircraft."
                )
            stored = {key: meta[key] for key in _METADATA_KEYS if key in meta}
            metadata = ModelMetadata.of(stored | {"classes": meta["dataset_meta"]["classes"]})
            seed = int(meta["split_seed"])
            return cls(path, metadata, dict(meta["model"]), seed, recorded_sets(meta), content)
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(
                f"{path}: not written by sar-aircraft, so its classes and input are unknown. "
                "If mmdet or mmyolo wrote it, give its config with --config. To start training "
                "from its weights, use --from."
            ) from error

    def load_weights(self, model: nn.Module) -> None:
        try:
            model.load_state_dict(self.content["state_dict"])
        except (KeyError, RuntimeError) as error:
            raise UserError(
                f"{self.path}: its weights do not fit the model that it or its config describes."
            ) from error

    @property
    def classes(self) -> tuple[str, ...]:
        return self.metadata.classes

    @property
    def model_input(self) -> ModelInput:
        return self.metadata.model_input

    @property
    def split(self) -> Members:
        """The splits of all its data sets together."""
        return remembered_split(self.content["meta"])

    def set_index(self, labels: LabelSet) -> int | None:
        """Which of its training sets this is, wherever the folder lies now."""
        return recognise_set(self.sets, labels.samples)

    def reading_of(self, labels: LabelSet) -> dict[str, Any]:
        """The `pixel_values`, `bands` and `selection` with which its run read a set."""
        sets, index = self.content["meta"].get("sets") or [{}], self.set_index(labels)
        if index is None:  # A set that it has not seen is taken to be like its first.
            return {**sets[0].get("reading", {}), "selection": None}
        return sets[index].get("reading", {})

    def label_offset(self, labels: LabelSet) -> np.ndarray:
        """The (dx, dy), in image pixels, to add to detections that are scored against a set.

        It is zero for a set that the model was not trained on, and for a head that learns none.
        """
        learnt = self.content["state_dict"].get(OFFSET_KEY)
        if learnt is None or (index := self.set_index(labels)) is None:
            return np.zeros(2)
        stride = self.model["bbox_head"].get("stride", _DEFAULT_STRIDE)
        return learnt.view(-1, 2)[index].double().numpy() * stride / self.metadata.coverage.scale

    def splits_of(self, labels: LabelSet, seed: int | None = None) -> dict[str, Split]:
        """The set's splits, as they were in training if it is the same set and seed."""
        seed = self.split_seed if seed is None else seed
        index = self.set_index(labels) if self.sets[1:] else 0
        remembered = self.split if index is None else self.sets[index]
        return make_splits(labels, seed, remembered if seed == self.split_seed else None)

    def trained_on(self, labels: LabelSet) -> list[Sample]:
        """The images of a set that were trained on, as part of any of its training sets."""
        remembered = self.split
        keys, samples = set(remembered.get("train", ())), labels.samples
        if "train_blocks" in remembered and (split := self.splits_of(labels).get("train")):
            # Of a scene that was split by blocks, only some were trained on.
            in_training = {sample.scene_name for sample in split.samples}
            samples = [*split.samples, *(s for s in samples if s.name not in in_training)]
        return [sample for sample in samples if content_key(sample.image) in keys]

    def require_classes(self, needed: set[str], data: Path) -> None:
        if unknown := sorted(needed - set(self.classes)):
            raise UserError(
                f"{self.path} was trained for the classes {', '.join(self.classes)}, but {data} "
                f"has {', '.join(unknown)}. Use one for this data, or fine-tune it with --from."
            )


def recorded_sets(meta: Mapping[str, Any]) -> tuple[Members, ...]:
    """The splits of each data set in a checkpoint's `meta`. A foreign one has a set with none."""
    return tuple(dict(each.get("split") or {}) for each in meta.get("sets") or [meta])


def remembered_split(meta: Mapping[str, Any]) -> Members:
    """The splits of all the data sets in a checkpoint's `meta`, together."""
    joined: dict[str, list[int]] = {}
    for splits in recorded_sets(meta):
        for name, keys in splits.items():
            joined.setdefault(name, []).extend(keys)
    return joined


def recognise_set(sets: Sequence[Members], samples: Sequence[Sample]) -> int | None:
    """The recorded set that shares the most images with `samples`; of equals, the smallest."""
    keys = {content_key(sample.image) for sample in samples}
    recorded = [{key for name in SPLITS for key in each.get(name, ())} for each in sets]
    best = max(recorded, key=lambda each: (len(each & keys), -len(each)))
    return recorded.index(best) if best & keys else None


def checkpoint_meta(
    metadata: ModelMetadata, model: dict[str, Any], split_seed: int, sets: Sequence[ImageSet]
) -> dict[str, Any]:
    """What `Checkpoint` reads from `meta`."""
    fields = metadata.fields()
    return {
        "sar_aircraft_format": FORMAT_VERSION,
        "dataset_meta": {"classes": list(metadata.classes)},
        **{key: fields[key] for key in _METADATA_KEYS},
        "model": model,
        "split_seed": split_seed,
        "sets": [
            {"name": each.name, "split": members(each.splits), "reading": each.reading()}
            for each in sets
        ],
    }


def transferable_weights(
    offered: Mapping[str, Any], model: nn.Module, source: object
) -> dict[str, Tensor]:
    """The weights of another model that fit `model` by name and shape, whatever its channels."""
    own = model.state_dict()
    first_conv = next(name for name, value in own.items() if value.ndim == 4)
    taken = {}
    for name, value in own.items():
        if isinstance(candidate := offered.get(name), Tensor):
            if name == first_conv:
                candidate = _match_input_channels(candidate, value.shape[1])
            if candidate.shape == value.shape:
                taken[name] = candidate
    if not any(value.ndim > 1 for value in taken.values()):
        raise UserError(
            f"{source}: fits none of this config's layers. Use the config of the same network."
        )
    return taken


def _match_input_channels(weight: Tensor, channels: int) -> Tensor:
    """Between grey and colour, so that a grey image gives the same response."""
    if weight.ndim == 4 and channels == 3 * weight.shape[1]:
        return weight.repeat(1, 3, 1, 1) / 3
    if weight.ndim == 4 and 3 * channels == weight.shape[1]:
        return weight.unflatten(1, (3, -1)).sum(1)
    return weight
