"""A recogniser's proposals as a table, as a page with their evidence, or as a new data set."""

import html
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from sar_aircraft.errors import UserError
from sar_aircraft.evaluation.tables import as_csv
from sar_aircraft.files import require_new_folder
from sar_aircraft.labels.formats import write_labels
from sar_aircraft.labels.label_set import LabelSet
from sar_aircraft.outputs import require_replaceable, write_output
from sar_aircraft.recognition.gallery import UNKNOWN
from sar_aircraft.recognition.proposals import Proposal, relabelled
from sar_aircraft.recognition.recognizer import Recognizer
from sar_aircraft.results.writers.pictures import DISPLAY_CURVE
from sar_aircraft.results.writers.report import jpeg_address

_MOST_SHOWN = 2000
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Model-labelled types</title>
<style>
body {{ font: 14px system-ui, sans-serif; margin: 2em }}
td, th {{ padding: 4px 12px; text-align: left; vertical-align: top; overflow-wrap: anywhere }}
tr {{ border-top: 1px solid #ccc }}
table {{ border-collapse: collapse }}
img {{ width: 128px; display: block }}
</style>
<h1>Model-labelled types</h1><p>{note}</p>
<table><tr><th>Chip<th>Proposed<th colspan="3">The nearest known chips</tr>
{rows}</table></html>
"""


def check_destination(out: Path, *, overwrite: bool = False) -> None:
    if not out.suffix:
        require_new_folder(out)
    elif out.suffix.lower() not in (".csv", ".html") or out.is_dir():
        raise UserError(f"{out}: expected a name that ends in .csv or .html, or a new folder.")
    else:
        require_replaceable(out, overwrite=overwrite)


def write_proposals(
    recognizer: Recognizer,
    labels: LabelSet,
    proposals: Sequence[Proposal],
    out: Path,
    *,
    overwrite: bool = False,
) -> None:
    if not out.suffix:
        write_labels(relabelled(labels, proposals, recognizer.gallery.types), out, labels.format)
        out /= "model-labelled.csv"
    as_text = _page if out.suffix.lower() == ".html" else _table
    with write_output(out, overwrite=overwrite) as scratch:
        scratch.write_text(as_text(recognizer, proposals), encoding="utf-8")


def _table(recognizer: Recognizer, proposals: Sequence[Proposal]) -> str:
    rows: list[Sequence[object]] = [
        (
            *("image", "class", "confidence", "x1", "y1", "x2", "y2", "labelled_by", "given"),
            *("likeliest", "runner_up", "nearest_1", "nearest_2", "nearest_3"),
        )
    ]
    for each in proposals:
        typed, given = each.typed, each.given
        nearest = [
            f"{known['origin']} ({known['type']})" for known in recognizer.evidence_for(typed)
        ]
        rows.append(
            (
                *(each.sample.name, typed.name, round(typed.confidence, 4), *given.box, "model"),
                *("" if given.name == UNKNOWN else given.name, *list(typed.probabilities)[:2]),
                *nearest,
            )
        )
    return as_csv(rows)


def _page(recognizer: Recognizer, proposals: Sequence[Proposal]) -> str:
    def cell(chip: np.ndarray | None, *lines: str) -> str:
        picture = (
            ""
            if chip is None
            else f'<img alt="" src="{jpeg_address(cv2.LUT(chip, DISPLAY_CURVE))}">'
        )
        return f"<td>{picture}{'<br>'.join(map(html.escape, filter(None, lines)))}"

    rows = []
    for each in proposals[:_MOST_SHOWN]:
        typed, given = each.typed, each.given.name
        where = each.sample.name + f", object {each.number + 1}" * (len(each.sample.objects) > 1)
        shares = [f"{name} {share:.2f}" for name, share in typed.probabilities.items()][:3]
        cells = [
            cell(typed.chip, where, f"given as {given}" * (given != UNKNOWN)),
            cell(None, "unknown: unlike every known chip" * (typed.name == UNKNOWN), *shares),
            *(cell(k["chip"], k["type"], k["origin"]) for k in recognizer.evidence_for(typed)),
        ]
        rows.append(f"<tr>{''.join(cells)}</tr>\n")
    note = f"The least certain first: {len(rows)} of {len(proposals)}. No person has checked them."
    return _PAGE.format(note=note, rows="".join(rows))
