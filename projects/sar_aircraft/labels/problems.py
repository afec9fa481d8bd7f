"""What is wrong in a data set, and where."""

import math
from pathlib import Path
from typing import NamedTuple

from sar_aircraft.errors import UserError


class Place(NamedTuple):
    file: Path
    line: int | None = None
    part: str = ""

    def __str__(self) -> str:
        return ", ".join(
            filter(None, (str(self.file), f"line {self.line}" if self.line else "", self.part))
        )


class Problem(NamedTuple):
    place: Place
    text: str
    is_error: bool
    """An error stops training. Anything else says what was assumed or left out."""

    def __str__(self) -> str:
        return f"{self.place}: {self.text}"

    def as_note(self) -> Problem:
        """The same fault in an image that no split uses, where it stops nothing."""
        text = f"{self.text} The image is in no split, and is left out."
        return Problem(self.place, text, is_error=False) if self.is_error else self


class LabelError(UserError):
    def __init__(self, place: Place, text: str) -> None:
        self.problem = Problem(place, text, is_error=True)
        super().__init__(str(self.problem))


def parse_number(text: object, place: Place) -> float:
    try:
        number = float(str(text))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise LabelError(place, f"found {text!r}, expected a number. Mend the label.")
    return number
