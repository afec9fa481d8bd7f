"""What the attributes of a map's polygons say: their class, and whether they were reviewed."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import shapely

from sar_aircraft.labels.class_names import canonical_name, letters_and_digits
from sar_aircraft.labels.formats.map_layers import CANDIDATES, Layer
from sar_aircraft.labels.label_set import ACCEPTED, REJECTED, UNREVIEWED, LabelSet
from sar_aircraft.labels.problems import LabelError

_CLASS_COLUMNS = ("class", "classname", "label", "category", "type", "classid", "categoryid")
_OTHER_COLUMNS = ("image", "review", "id", "fid", "comment", "note", "notes", "description")
_REVIEWED_AREAS = re.compile(r"(.*[\W_])?reviewed([\W_]?areas?)?", re.IGNORECASE)
_NOT_YET = re.compile(
    r"(?<![a-z])(not?|non|un|never|be|being|yet|partly|partially|half|needs?|pending)(?![a-z])",
    re.IGNORECASE,
)
_STATES = {
    word: state
    for state, words in (
        (ACCEPTED, "accept yes y true 1 ok"),
        (REJECTED, "reject no n false 0"),
        (UNREVIEWED, ""),
    )
    for word in (state, *words.split())
}
_POLYGONS = shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON


def is_polygon(shapes: np.ndarray) -> np.ndarray:
    return np.isin(shapely.get_type_id(shapes), _POLYGONS) & ~shapely.is_empty(shapes)


def holds_reviewed_areas(layer: Layer) -> bool:
    """The report's reviewed.geojson has the same name, but holds objects with a class."""
    is_named = _REVIEWED_AREAS.fullmatch(layer.name) and not _NOT_YET.search(layer.name)
    return bool(is_named) and "class" not in layer.columns


def holds_candidates(layer: Layer) -> bool:
    """Whether this is what `detect` found just under its threshold, and so no label."""
    return layer.name == CANDIDATES and "class" not in layer.columns


def object_layers(layers: Iterable[Layer], labels: LabelSet) -> list[tuple[Layer, str]]:
    """The layers that hold objects, each with the column that gives their class."""
    layers = [layer for layer in layers if len(layer)]
    columns = [*map(_class_column, layers)]
    # An outline of an area often has a name too, so a name counts only where no layer has a class.
    if not any(columns):
        columns = [*map(_name_column, layers)]
    for layer, column in zip(layers, columns, strict=True):
        if column is None:
            report = labels.note if any(columns) else labels.error
            report(
                layer.place,
                f"has no attribute `class` (it has {', '.join(layer.columns) or 'none'}), and is "
                "not used. If it holds objects, give each its class in an attribute of that name.",
            )
        elif column != "class":
            labels.note(layer.place, f"the classes are taken from its attribute `{column}`.")
    return [(layer, column) for layer, column in zip(layers, columns, strict=True) if column]


def _class_column(layer: Layer) -> str | None:
    spelt = {letters_and_digits(column): column for column in layer.columns}
    return next((spelt[name] for name in _CLASS_COLUMNS if name in spelt), None)


def _name_column(layer: Layer) -> str | None:
    texts = [name for name, values in layer.columns.items() if str in map(type, values)]
    texts = [name for name in texts if name not in _OTHER_COLUMNS]
    return texts[0] if len(texts) == 1 else None


def class_names(layer: Layer, column: str) -> list[str]:
    """In a layer with one class, a feature whose class was left empty has that one."""
    names = [*map(cache(canonical_name), layer.texts(column))]
    known = set(names) - {""}
    return [*known] * len(names) if len(known) == 1 else names


def review_state(layer: Layer, index: int, stated: str) -> str:
    """The state that a feature's `review` names, as people type it."""
    if (state := _STATES.get(stated.casefold())) is None:
        raise LabelError(
            layer.place_of(index),
            f"its review is {stated!r}; expected {ACCEPTED}, {REJECTED} or {UNREVIEWED}.",
        )
    return state


def review_states(layer: Layer, indexes: Sequence[int], labels: LabelSet) -> dict[int, str]:
    """What the attributes alone say. With no `review`, a detection's score marks a proposal."""
    stated = layer.texts("review")
    is_detection = np.isfinite(layer.numbers("score", "x1")).all(1)
    states = {}
    for index in indexes:
        with labels.going_on():
            usual = UNREVIEWED if is_detection[index] else ACCEPTED
            states[index] = review_state(layer, index, stated[index] or usual)
    return states
