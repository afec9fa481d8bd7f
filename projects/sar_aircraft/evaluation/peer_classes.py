"""Which class each `category_id` in another tool's results stands for."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from sar_aircraft.errors import UserError
from sar_aircraft.labels.class_names import canonical_name

_REMEDY = "Give the order with --peer-classes, or add each result's class name as `category`."
_LEAST_GAIN = 0.1


def given_ids(words: Sequence[str], used: Collection[str], file: object) -> dict[str, str]:
    """From `--peer-classes`: words of the form ID=CLASS, or the classes in their ids' order."""
    pairs = [word.partition("=") for word in words]
    if all(number.isdecimal() and name for number, _, name in pairs):
        return {str(int(number)): canonical_name(name) for number, _, name in pairs}
    return ids_by_place([*map(canonical_name, words)], used, file)


def ids_by_place(classes: Sequence[str], used: Collection[str], file: object) -> dict[str, str]:
    if used and "0" not in used and str(len(classes)) not in used:
        raise UserError(
            f"{file}: its category_id could count {', '.join(classes)} from 0 or from 1. Say "
            f"which, as in --peer-classes 1={classes[0]}, or add each class's name as `category`."
        )
    return {str(number): name for number, name in enumerate(classes, "0" not in used)}


def as_text(ids: Mapping[str, str]) -> str:
    return " ".join(f"{number}={name}" for number, name in ids.items())


def require_likely_order(
    ids: Mapping[str, str],
    confusion: np.ndarray,
    classes: Sequence[str],
    file: object,
    *,
    is_guess: bool,
) -> None:
    """Refuse ids that fit the labels clearly better in another order.

    Args:
        ids: The class that each id was taken for.
        confusion: The boxes that lie on an object, by true class and then by the class taken.
        classes: The classes of its rows and columns.
        file: The results.
        is_guess: Whether the set itself numbers no classes. If it does, the better fit must be
            more than chance would give a poor model.
    """
    true, taken = linear_sum_assignment(confusion, maximize=True)
    total, agreed, best = confusion.sum(), confusion.trace(), confusion[true, taken].sum()
    if best - agreed > _LEAST_GAIN * total + (0 if is_guess else 2 * np.sqrt(total)):
        meant = {classes[column]: classes[row] for row, column in zip(true, taken, strict=True)}
        better = {number: meant.get(name, name) for number, name in ids.items()}
        raise UserError(
            f"{file}: read as {as_text(ids)}, {agreed} of its {total} boxes on objects have the "
            f"right class. As {as_text(better)}, {best} would. {_REMEDY}"
        )
