"""The papers' tables, with the uncertainty that they leave out."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from sar_aircraft.evaluation import plots
from sar_aircraft.evaluation.bootstrap import FEWEST_PLACES, FIGURES, interval, seed_errors
from sar_aircraft.evaluation.scores import Scores
from sar_aircraft.evaluation.tables import as_csv, as_latex, as_markdown, figure_text
from sar_aircraft.files import atomic_write_text


@dataclass(frozen=True)
class Entry:
    """One model, or one peer's results."""

    name: str
    seeds: Sequence[Scores]
    unseen: Sequence[Scores]
    """By seed, on the objects that no training image shows."""
    draws: Mapping[str, np.ndarray]
    places: int
    """The number of scored images with objects, where those that overlap count as one."""
    cost: Mapping[str, Any] = field(default_factory=dict)

    def values(self, figure: str) -> list[float]:
        return [scores.summary()[figure] for scores in self.seeds]


@dataclass(frozen=True)
class Cell:
    """Shown as one text; in a CSV file each of its numbers has a column."""

    text: str
    numbers: Mapping[str, float | str]


def _mean(values: Sequence[float]) -> Cell:
    mean, spread = float(np.mean(values)), float(np.std(values, ddof=1)) if values[1:] else math.nan
    text = figure_text(mean) + ("" if math.isnan(spread) else f" ± {spread:.3f}")
    return Cell(text, {"": mean, " sd": spread})


def _plain(value: float, form: str) -> Cell:
    return Cell(figure_text(value, form), {"": value})


def _interval(entry: Entry, draws: np.ndarray) -> tuple[float, float]:
    return interval(draws) if entry.places >= FEWEST_PLACES else (math.nan, math.nan)


def _range(entry: Entry, figure: str) -> Cell:
    low, high = _interval(entry, entry.draws[figure].clip(0, 1))
    text = "-" if math.isnan(low) else f"{low:.3f} to {high:.3f}"
    return Cell(text, {" low": low, " high": high})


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


def _by_class(entry: Entry) -> dict[str, Cell]:
    ap50 = np.mean([scores.ap50 for scores in entry.seeds], axis=0).tolist()
    names = (f"{name} AP50" for name in entry.seeds[0].classes)
    cells = {name: _plain(value, ".3f") for name, value in zip(names, ap50, strict=True)}
    cells["mAP50"] = _mean(entry.values("mAP50"))
    cells["mAP50, 95%"] = _range(entry, "mAP50")
    return cells | {"mAP50 unseen": _mean([scores.summary()["mAP50"] for scores in entry.unseen])}


def _with_costs(entry: Entry) -> dict[str, Cell]:
    keys = ("parameters", "gflops", "milliseconds")
    parameters, gflops, milliseconds = (entry.cost.get(key, math.nan) for key in keys)
    return {figure: _mean(entry.values(figure)) for figure in FIGURES} | {
        "mAP50-95, 95%": _range(entry, "mAP50-95"),
        "Parameters (M)": _plain(parameters / 1e6, ".2f"),
        "GFLOPs": _plain(gflops, ".1f"),
        "FPS": _plain(1000 / milliseconds, ".1f"),
        "Seeds": _plain(len(entry.seeds), "d"),
    }


def _with_seed_errors(entries: Sequence[Entry]) -> list[Entry]:
    errors = {name: seed_errors([entry.values(name) for entry in entries]) for name in FIGURES}
    return [
        replace(entry, draws={name: entry.draws[name] + errors[name][row] for name in FIGURES})
        for row, entry in enumerate(entries)
    ]


def save_results_tables(entries: Sequence[Entry], method: str, folder: Path) -> str:
    """Writes each table in each form, and the plots. Gives the Markdown of them all."""
    entries = _with_seed_errors(entries)
    first = entries[0]
    tables = {
        "table2": ("AP by class", [*map(_by_class, entries)]),
        "table3": ("Accuracy and cost", [*map(_with_costs, entries)]),
        "gains": (
            "Gain over the first row, with its 95% interval",
            [{f: _gain(entry, first, f) for f in ("mAP50", "mAP50-95")} for entry in entries],
        ),
    }
    report = [method, ""]
    for stem, (title, rows) in tables.items():
        shown = _save_table([entry.name for entry in entries], rows, folder, stem)
        report += [f"## {title}", "", shown]
    atomic_write_text(folder / "report.md", text := "\n".join(report))

    plots.plot_mean_curves({entry.name: entry.seeds for entry in entries}, folder / "pr_curves.png")
    timed = {
        entry.name: (entry.cost["milliseconds"], entry.values("mAP50-95"))
        for entry in entries
        if entry.cost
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
