"""The papers' tables, with the uncertainty that they leave out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sar_aircraft.apis.comparison.scoring import Entry
from sar_aircraft.evaluation import plots
from sar_aircraft.evaluation.bootstrap import FEWEST_PLACES, FIGURES, interval, seed_errors
from sar_aircraft.evaluation.tables import as_csv, as_latex, as_markdown, figure_text
from sar_aircraft.files import atomic_write_text


@dataclass(frozen=True)
class Cell:
    """Shown as one text; in a CSV file each of its numbers has a column."""

    text: str
    numbers: Mapping[str, float | str]


Row = dict[str, Cell]
_GAINS = "Gain over the first row, with its 95% interval"


def _mean(values: Sequence[float], form: str = ".3f") -> Cell:
    mean, spread = float(np.mean(values)), float(np.std(values, ddof=1)) if values[1:] else math.nan
    text = figure_text(mean, form) + ("" if math.isnan(spread) else f" ± {spread:{form}}")
    return Cell(text, {"": mean, " sd": spread})


def _plain(value: float, form: str) -> Cell:
    return Cell(figure_text(value, form), {"": value})


def _means(entry: Entry, group: str, form: str = ".3f") -> Row:
    return {name: _mean(entry.values(name, group), form) for name in entry.seeds[0][group]}


def _bare_means(entry: Entry, group: str) -> Row:
    """Without their spreads, where a row has a column for each class."""
    means = {name: float(np.mean(entry.values(name, group))) for name in entry.seeds[0][group]}
    return {name: _plain(mean, ".3f") for name, mean in means.items()}


def _interval(entry: Entry, draws: np.ndarray) -> tuple[float, float]:
    return interval(draws) if entry.places >= FEWEST_PLACES else (math.nan, math.nan)


def _with_range(entry: Entry, figure: str) -> Row:
    low, high = _interval(entry, entry.draws[figure].clip(0, 1))
    text = "-" if math.isnan(low) else f"{low:.3f} to {high:.3f}"
    bounds = Cell(text, {" low": low, " high": high})
    return {figure: _mean(entry.values(figure)), f"{figure}, 95%": bounds}


def _gain(entry: Entry, first: Entry, figure: str) -> Cell:
    gain = float(np.mean(entry.values(figure)) - np.mean(first.values(figure)))
    low, high = _interval(entry, (entry.draws[figure] - first.draws[figure]).clip(-1, 1))
    verdict = "better" if low > 0 else "worse" if high < 0 else "within noise"
    if math.isnan(low):
        verdict = "too few images to say"
    elif min(len(entry.seeds), len(first.seeds)) == 1 and verdict != "within noise":
        # The interval then leaves out how much another seed would differ.
        verdict = "too few seeds to say"
    bounds = "" if math.isnan(low) else f" ({low:+.3f} to {high:+.3f})"
    text = f"{gain:+.3f}{bounds}, {verdict}"
    numbers: dict[str, float | str] = {"": gain, " low": low, " high": high, " verdict": verdict}
    return Cell("", dict.fromkeys(numbers, math.nan)) if entry is first else Cell(text, numbers)


def _costs(entry: Entry) -> Row:
    keys = ("parameters", "gflops", "milliseconds")
    parameters, gflops, milliseconds = (entry.cost.get(key, math.nan) for key in keys)
    row = {"Parameters (M)": _plain(parameters / 1e6, ".2f"), "GFLOPs": _plain(gflops, ".1f")}
    row |= {"FPS": _plain(1000 / milliseconds, ".1f")} if entry.curves else {}
    return row | {"Seeds": _plain(len(entry.seeds), "d")}


def _detector_rows(entry: Entry, first: Entry) -> dict[tuple[str, str], Row]:
    """The entry's row in each table, by the table's file name and title."""
    unseen = {"mAP50 unseen": _mean(entry.values("mAP50", "unseen"))}
    main = {figure: _mean(entry.values(figure)) for figure in FIGURES}
    main |= _with_range(entry, "mAP50-95")
    gains = {figure: _gain(entry, first, figure) for figure in ("mAP50", "mAP50-95")}
    return {
        ("table2", "AP by class"): _bare_means(entry, "AP50")
        | _with_range(entry, "mAP50")
        | unseen,
        ("table3", "Accuracy and cost"): main | _means(entry, "sizes") | _costs(entry),
        ("gains", _GAINS): gains,
        ("classes", "AP50-95 by class"): _means(entry, "AP50-95"),
        ("unseen", "Unseen objects"): _means(entry, "unseen"),
        ("errors", "Errors"): _means(entry, "errors", ".1f"),
        ("folds", "By fold"): _means(entry, "folds"),
    }


def _recognizer_rows(entry: Entry, first: Entry) -> dict[tuple[str, str], Row]:
    accuracy = _with_range(entry, "Accuracy")
    return {
        ("table2", "Accuracy by type"): _bare_means(entry, "types") | accuracy,
        ("table3", "Accuracy and cost"): accuracy | _means(entry, "more") | _costs(entry),
        ("gains", _GAINS): {"Accuracy": _gain(entry, first, "Accuracy")},
        ("folds", "By fold"): _means(entry, "folds"),
    }


def _with_seed_errors(entries: Sequence[Entry]) -> list[Entry]:
    errors = {n: seed_errors([entry.values(n) for entry in entries]) for n in entries[0].draws}
    return [
        replace(entry, draws={name: entry.draws[name] + errors[name][row] for name in errors})
        for row, entry in enumerate(entries)
    ]


def save_results_tables(entries: Sequence[Entry], method: str, folder: Path) -> str:
    """Writes each table in each form, and the plots. Gives the Markdown of them all."""
    entries = _with_seed_errors(entries)
    first = entries[0]
    rows = [(_detector_rows if first.curves else _recognizer_rows)(e, first) for e in entries]
    report, names = [method, ""], [entry.name for entry in entries]
    for stem, title in (table for table, row in rows[0].items() if row):
        shown = _save_table(names, [each[stem, title] for each in rows], folder, stem)
        report += [f"## {title}", "", shown]
    atomic_write_text(folder / "report.md", text := "\n".join(report))

    if first.curves:
        curves = {entry.name: entry.curves for entry in entries}
        plots.plot_mean_curves(curves, folder / "pr_curves.png")
    timed = {
        entry.name: (entry.cost["milliseconds"], entry.values("mAP50-95"))
        for entry in entries
        if "milliseconds" in entry.cost
    }
    if timed:
        plots.plot_accuracy_against_latency(timed, folder / "accuracy_latency.png")
    return text


def save_table_by_set(sets: Mapping[str, Sequence[Entry]], folder: Path) -> str:
    """Each model's scores on each data set, and their mean over the sets. Gives the Markdown."""
    names, rows = [], []
    for entries in zip(*sets.values(), strict=True):
        values = [{figure: entry.values(figure) for figure in FIGURES} for entry in entries]
        mean = {f: np.mean([each[f] for each in values], axis=0).tolist() for f in FIGURES}
        for name, own in zip([*sets, "mean"], [*values, mean], strict=True):
            names.append(entries[0].name)
            rows.append({"Set": Cell(name, {"": name})} | {f: _mean(own[f]) for f in FIGURES})
    return _save_table(names, rows, folder, "sets")


def _save_table(
    names: Sequence[str], rows: Sequence[Mapping[str, Cell]], folder: Path, stem: str
) -> str:
    named = list(zip(names, rows, strict=True))
    shown = [["Model", *rows[0]], *([n, *(c.text for c in row.values())] for n, row in named)]
    header = [key + suffix for key, cell in rows[0].items() for suffix in cell.numbers]
    numbers = [[name, *_numbers(row)] for name, row in named]
    atomic_write_text(folder / f"{stem}.md", as_markdown(shown))
    atomic_write_text(folder / f"{stem}.tex", as_latex(shown))
    atomic_write_text(folder / f"{stem}.csv", as_csv([["Model", *header], *numbers]))
    return as_markdown(shown)


def _numbers(row: Mapping[str, Cell]) -> list[float | str]:
    values = (value for cell in row.values() for value in cell.numbers.values())
    return [v if isinstance(v, str) else "" if math.isnan(v) else round(v, 5) for v in values]
