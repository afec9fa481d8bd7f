"""What a format has no place for, kept in a file beside it, so that converting loses nothing.

An entry is tied to its object as that format gives it: once the label is edited, it lapses.
"""

import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from sar_aircraft.errors import UserError
from sar_aircraft.labels.formats.layout import read_text
from sar_aircraft.labels.label_set import KEPT_FILE, LabelledObject, LabelSet, Sample

FORMAT_VERSION = 2

_FIELD_WORDS = {
    "name": "class spellings",
    "box": "upright boxes",
    "crowd": "crowd marks",
    "outline": "outlines",
    "difficult": "difficulty marks",
    "extras": "other fields",
    "unreviewed": "marks of unreviewed proposals",
}


def _rounded(values: Iterable[float]) -> list[float]:
    return [round(value, 4) + 0.0 for value in values]


def _plain(found: LabelledObject) -> dict[str, Any]:
    outline = [_rounded(polygon) for polygon in found.outline]
    exact = {"box": _rounded(found.box), "outline": outline, "extras": dict(found.extras)}
    return found._asdict() | exact


def _identity(found: LabelledObject) -> str:
    plain = _plain(found)
    return json.dumps([plain["name"], plain["box"], plain["outline"]], ensure_ascii=False)


def keep_differences(
    source: LabelSet, originals: dict[str, Sample], written: LabelSet, classes: tuple[str, ...]
) -> Counter[str]:
    """Write what `written` lacks of the `originals`, by their new names. Gives how much of what."""
    images, counts = {}, Counter[str]()
    for sample in written.samples:
        original, entry = originals[sample.path.stem], dict[str, Any]()
        if original.coco_id not in (None, sample.coco_id):
            entry["coco_id"] = original.coco_id
        if original.extras and original.extras != sample.extras:
            entry["extras"] = original.extras
        if original.hard_negatives != sample.hard_negatives:
            entry["hard_negatives"] = original.hard_negatives
        if original.reviewed_area is not None:
            entry["reviewed_area"] = original.reviewed_area.wkt
        if entry:
            counts["images' other fields"] += 1
        changes: dict[str, list[dict[str, Any]]] = {}
        for ours, theirs in zip(original.objects, sample.objects, strict=True):
            read_back = _plain(theirs)
            change = {key: value for key, value in _plain(ours).items() if value != read_back[key]}
            changes.setdefault(_identity(theirs), []).append(change)
            counts.update(_FIELD_WORDS[key] for key in change if key != "outline" or ours.outline)
        if objects := {key: listed for key, listed in changes.items() if any(listed)}:
            entry["objects"] = objects
        if entry:
            images[sample.path.stem] = entry
    whole_set = {
        "classes": source.declared_classes if written.classes() != classes else (),
        "coco_category_ids": {} if written.coco_category_ids else source.coco_category_ids,
        "extras": {} if written.extras else source.extras,
        "images": images,
    }
    _add(written.root, whole_set)
    return counts


def keep_sizes(root: Path, originals: dict[str, Sample]) -> None:
    absent = {name: s for name, s in originals.items() if s.has_size and not s.has_image}
    _add(root, {"sizes": {name: (s.width, s.height) for name, s in absent.items()}})


def _add(root: Path, entries: dict[str, Any]) -> None:
    if filled := {key: value for key, value in entries.items() if value}:
        text = json.dumps(
            {"version": FORMAT_VERSION} | read_kept(root) | filled, ensure_ascii=False
        )
        (root / KEPT_FILE).write_text(text, encoding="utf-8")


def read_kept(root: Path) -> dict[str, Any]:
    if not (path := root / KEPT_FILE).exists():
        return {}
    try:
        kept = json.loads(read_text(path))
        if kept["version"] > FORMAT_VERSION:
            raise UserError(f"{path}: written by a later release. Upgrade sar-aircraft.")
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path}: damaged. Convert the set again, or remove this file.") from error
    return kept


def restore(labels: LabelSet, kept: dict[str, Any]) -> None:
    images, classes = kept.get("images", {}), kept.get("classes", ())
    for samples in labels.splits.values():
        samples[:] = [_restored(s, images.get(s.path.stem, {})) for s in samples]
    if not labels.declared_classes and labels.classes_seen() <= set(classes):
        labels.declared_classes = tuple(classes)
    labels.coco_category_ids = labels.coco_category_ids or kept.get("coco_category_ids", {})
    labels.extras = labels.extras or kept.get("extras", {})


def _restored(sample: Sample, entry: dict[str, Any]) -> Sample:
    if not entry:
        return sample
    changes = {key: iter(listed) for key, listed in entry.get("objects", {}).items()}
    objects = []
    for found in sample.objects:
        found = found._replace(**next(changes.get(_identity(found), iter(())), {}))
        x1, y1, x2, y2 = found.box
        objects.append(found._replace(box=(x1, y1, x2, y2), outline=(*map(tuple, found.outline),)))
    others: dict[str, Any] = {key: entry[key] for key in ("coco_id", "extras") if key in entry}
    if "hard_negatives" in entry:
        others["hard_negatives"] = tuple(map(tuple, entry["hard_negatives"]))
    if "reviewed_area" in entry:
        from shapely import from_wkt  # `detect` imports this module, and may need no geometry.

        others["reviewed_area"] = from_wkt(entry["reviewed_area"])
    return replace(sample, objects=tuple(objects), **others)
