"""What `data check` and `data audit` find, as plain data and as files."""

from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sar_aircraft.errors import UserError
from sar_aircraft.evaluation.tables import as_csv, as_markdown
from sar_aircraft.files import atomic_write_text
from sar_aircraft.imagery.model_input import open_grey
from sar_aircraft.labels.audit.findings import Audit
from sar_aircraft.labels.audit.links import KINDS
from sar_aircraft.labels.class_names import AIRCRAFT_TYPES
from sar_aircraft.labels.formats.samples import image_fault
from sar_aircraft.labels.label_set import SPLITS, UNLISTED, LabelSet, Sample
from sar_aircraft.labels.splits import listed_twice


def check(labels: LabelSet) -> dict[str, Any]:
    """Decodes every image too; one that fails counts as absent from then on."""
    _decode_images(labels)
    labels.problems += listed_twice(labels)
    labels.problems.sort(key=lambda p: (not p.is_error, p.place.file, p.place.line or 0))
    return {
        "format": labels.format,
        **counts(labels.samples, labels.declared_classes),
        "splits": {name: counts(samples) for name, samples in _in_order(labels)},
        "withheld": sorted(labels.withheld),
        "unreviewed": sum(sample.proposals for sample in labels.samples),
        "unreviewed_by_image": {s.name: s.proposals for s in labels.samples if s.proposals},
        "hard_negatives": sum(len(sample.hard_negatives) for sample in labels.samples),
        "problems": [
            {
                "file": str(problem.place.file),
                "line": problem.place.line,
                "severity": "error" if problem.is_error else "note",
                "message": ": ".join(filter(None, (problem.place.part, problem.text))),
            }
            for problem in labels.problems
        ],
    }


def counts(samples: list[Sample], declared: tuple[str, ...] = ()) -> dict[str, Any]:
    found = Counter(each.name for sample in samples for each in sample.objects)
    classes = {name: found[name] for name in declared or sorted(found)}
    return {"images": len(samples), "boxes": found.total(), "classes": classes}


def counts_table(labels: LabelSet) -> str:
    columns = {name: counts(samples) for name, samples in _in_order(labels)}
    columns = columns if len(columns) > 1 else {}
    columns["all"] = whole = counts(labels.samples, labels.declared_classes)
    rows = [[key, *(str(c[key]) for c in columns.values())] for key in ("images", "boxes")]
    rows += [
        [k, *(str(c["classes"].get(k, 0)) for c in columns.values())] for k in whole["classes"]
    ]
    groups = [labels.splits.get(name) or labels.samples for name in columns]
    for title, count in (
        ("unreviewed boxes", lambda sample: sample.proposals),
        ("hard negatives", lambda sample: len(sample.hard_negatives)),
    ):
        if any(map(count, labels.samples)):
            rows.append([title, *(str(sum(map(count, samples))) for samples in groups)])
    return as_markdown([["", *columns], *rows])


def _in_order(labels: LabelSet) -> list[tuple[str, list[Sample]]]:
    return [(name, labels.splits[name]) for name in (*SPLITS, UNLISTED) if name in labels.splits]


def _decode_images(labels: LabelSet) -> None:
    def fault_in(sample: Sample) -> UserError | None:
        try:
            with open_grey(sample.scene) as scene:
                deque(scene.strips(scene.width, scene.height), maxlen=0)
        except UserError as error:
            return error
        return None

    present = [sample for sample in labels.samples if sample.has_image]
    with ThreadPoolExecutor(4) as pool:
        faults = {
            s.image: f for s, f in zip(present, pool.map(fault_in, present), strict=True) if f
        }
    unlisted = {sample.image for sample in labels.splits.get(UNLISTED, ())}
    for image, fault in faults.items():
        problem = image_fault(image, fault).problem
        labels.problems.append(problem.as_note() if image in unlisted else problem)
    for samples in labels.splits.values():
        samples[:] = [replace(s, has_image=False) if s.image in faults else s for s in samples]


def save_check_pictures(labels: LabelSet, folder: Path) -> None:
    from sar_aircraft.evaluation import data_plots  # matplotlib takes half a second to load.

    classes, samples = labels.classes(AIRCRAFT_TYPES), labels.samples
    if labels.classes_seen():
        data_plots.plot_box_shapes(samples, classes, folder / "box_shapes.png")
    data_plots.plot_contact_sheet(samples, classes, folder / "contact_sheet.png")


def audit_summary(audit: Audit) -> dict[str, Any]:
    def names(indices: list[int]) -> list[str]:
        return [audit.samples[index].name for index in indices]

    repeats = sum(len(group) - 1 for group in audit.groups)
    return {
        "images": len(audit.samples),
        "distinct_images": len(audit.samples) - repeats,
        "leaking_images": {split: names(indices) for split, indices in audit.leaking.items()},
        "links": dict.fromkeys(KINDS, 0) | Counter(link.kind for link in audit.links),
        "groups": [names(group) for group in audit.groups],
        "conflicts": [
            {
                "images": names([conflict.link.first, conflict.link.second]),
                "classes": conflict.names,
                "box": conflict.box.round(1).tolist(),
            }
            for conflict in audit.conflicts
        ],
    }


def audit_text(audit: Audit) -> str:
    sizes, total = np.array([*map(len, audit.groups)]), len(audit.samples)
    if not audit.links:
        return f"None of the {total} images repeats another."
    kinds = Counter(link.kind for link in audit.links)
    lines = [
        f"{sizes.sum()} of {total} images share pixels or objects with another. They form "
        f"{len(sizes)} groups, the largest of {sizes[0]}. Links between pairs:",
        *(f"  {kinds[kind]:7} {words}" for kind, words in KINDS.items() if kinds[kind]),
    ]
    if len(audit.leaking) > 1:
        lines.append("Images that repeat in another split:")
        lines += [
            f"  {len(indices):7} of {audit.splits.count(split)} in {split}"
            for split, indices in audit.leaking.items()
        ]
    else:
        share = (sizes * (1 - 0.2 ** (sizes - 1.0))).sum() / total
        lines.append(
            f"The set has no split. In a random 8:1:1 one, about {share:.0%} of the test images "
            "would have one of their group in training."
        )
    unlabelled = sum(conflict.names[1] is None for conflict in audit.conflicts)
    if audit.conflicts:
        lines.append(
            f"Conflicting labels: {len(audit.conflicts) - unlabelled} boxes have another class in "
            f"another image, and {unlabelled} are missing from an image that shows their object."
        )
    return "\n".join(lines)


def save_audit_evidence(audit: Audit, labels: LabelSet, folder: Path) -> None:
    from sar_aircraft.evaluation.data_plots import plot_pairs

    def ends(first: int, second: int) -> list[str]:
        return [text for i in (first, second) for text in (audit.samples[i].name, audit.splits[i])]

    header = ["first", "first_split", "second", "second_split"]
    links = [[*ends(*link[:2]), link.kind] for link in audit.links]
    atomic_write_text(folder / "links.csv", as_csv([[*header, "kind"], *links]))
    rows = [[*ends(*c.link[:2]), *c.names, *c.box.round(1).tolist()] for c in audit.conflicts]
    header += ["first_class", "second_class", "x1", "y1", "x2", "y2"]
    atomic_write_text(folder / "conflicts.csv", as_csv([header, *rows]))

    classes = labels.classes(AIRCRAFT_TYPES)
    for kind in (*KINDS, "conflicts"):  # Evidence from before the set was mended would mislead.
        (folder / f"pairs_{kind}.png").unlink(missing_ok=True)
    for kind, words in KINDS.items():
        of_kind = [link for link in audit.links if link.kind == kind]
        if shown := list(filter(audit.crosses_splits, of_kind)) or of_kind:
            plot_pairs(audit, shown, classes, words.capitalize(), folder / f"pairs_{kind}.png")
    if audit.conflicts:
        disputed, boxes = [c.link for c in audit.conflicts], [c.box for c in audit.conflicts]
        path = folder / "pairs_conflicts.png"
        plot_pairs(audit, disputed, classes, "Conflicting labels", path, boxes)
