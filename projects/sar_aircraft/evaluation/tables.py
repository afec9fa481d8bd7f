"""Rows of text as Markdown, CSV and LaTeX. The first row is the header; cells stay text."""

import csv
import io
import math
import re
from collections.abc import Sequence

from sar_aircraft.files import as_cell_text

Rows = Sequence[Sequence[str]]

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "[": "{[}",
} | {special: f"\\{special}" for special in "&%$#_{}"}


def figure_text(value: float, form: str = ".3f") -> str:
    return "-" if math.isnan(value) else format(value, form)


def as_markdown(rows: Rows) -> str:
    cells = [
        [re.sub(r"([|<\\`*]|\](?=\())", r"\\\1", " ".join(c.split())) for c in r] for r in rows
    ]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |\n" for row in cells)


def as_csv(rows: Sequence[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [as_cell_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return text.getvalue()


def as_latex(rows: Rows) -> str:
    escapes = str.maketrans(_LATEX)
    header, *body = (" & ".join(cell.translate(escapes) for cell in row) + r" \\" for row in rows)
    columns = "l" + "r" * (len(rows[0]) - 1)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *body, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", ""])
