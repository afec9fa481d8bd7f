"""Pictures of a data set: its boxes' shapes, a contact sheet, and the audit's evidence."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from sar_aircraft.evaluation.figures import save, set_names, set_title
from sar_aircraft.evaluation.plots import colour_of, corners_of_shapes, draw_boxes
from sar_aircraft.imagery.model_input import open_grey
from sar_aircraft.labels.audit.findings import Audit
from sar_aircraft.labels.audit.links import Link
from sar_aircraft.labels.formats.output import is_quadrilateral
from sar_aircraft.labels.label_set import Sample, box_corners
from sar_aircraft.structures.boxes import box_sizes

_SHOWN_SIDE = 480
_SHEET = (3, 4)
_PAIRS = 4
_MOST_NAMED_BOXES = 12
_MOST_DOTS = 5000
_MOST_BARS = 40


def evenly_spaced(count: int, most: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, most), dtype=int).tolist()


def plot_box_shapes(samples: Sequence[Sample], classes: Sequence[str], path: Path) -> None:
    sizes = box_sizes(np.concatenate([sample.boxes for sample in samples]))
    numbers = {name: label for label, name in enumerate(classes)}
    labels = np.array([numbers[found.name] for sample in samples for found in sample.objects])
    figure = Figure(figsize=(13, 8), layout="constrained")
    (counts, sides), (roots, ratios) = figure.subplots(2, 2)
    colours = np.array([*map(colour_of, range(len(classes)))])
    totals = np.bincount(labels, minlength=len(classes))
    rows = range(min(len(classes), _MOST_BARS))
    counts.bar_label(counts.barh(rows, totals[rows], color=colours[rows]))
    set_names(counts.yaxis, classes[:_MOST_BARS])
    counts.set(xlabel="Boxes", ylim=(len(rows) - 0.4, -0.6))
    shown = evenly_spaced(len(sizes), _MOST_DOTS)
    sides.scatter(*sizes[shown].T, s=4, c=colours[labels[shown]], linewidths=0)
    sides.set(xlabel="Width (px)", ylabel="Height (px)")
    roots.hist(np.sqrt(sizes.prod(1)), 40)
    roots.set(xlabel="Size: the root of the area (px)", ylabel="Boxes")
    ratios.hist(sizes[:, 0] / sizes[:, 1], 40)
    ratios.set(xlabel="Aspect ratio: width / height", ylabel="Boxes")
    save(figure, path)


def plot_contact_sheet(samples: Sequence[Sample], classes: Sequence[str], path: Path) -> None:
    figure, panels = _panels(*_SHEET)
    for axes, index in zip(panels, evenly_spaced(len(samples), len(panels)), strict=False):
        _show(axes, samples[index], classes, samples[index].name)
    save(figure, path)


class TrainingSample(NamedTuple):
    """An image after augmentation, with the boxes to learn and those that the loss ignores."""

    pixels: np.ndarray
    shapes: np.ndarray
    labels: np.ndarray
    ignored: np.ndarray
    title: str = ""


def plot_training_samples(
    samples: Sequence[TrainingSample], classes: Sequence[str], path: Path
) -> None:
    columns = min(len(samples), 4)
    figure, panels = _panels(-(-len(samples) // columns), columns)
    for axes, (pixels, shapes, labels, ignored, title) in zip(panels, samples, strict=False):
        height, width = pixels.shape[:2]
        # Some of mmyolo's steps leave their pixels as floats.
        shown = pixels.clip(0, 255).astype(np.uint8)
        axes.imshow(shown, "gray", vmin=0, vmax=255, extent=(0, width, height, 0))
        axes.set_title(f"{title} {width} x {height} px".strip(), fontsize=9)
        names = [classes[label] for label in labels]
        draw_boxes(axes, corners_of_shapes(shapes), labels, names, _MOST_NAMED_BOXES)
        for x1, y1, x2, y2 in ignored:
            axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color="w", ls=":"))
    set_title(figure, "Training samples. The loss ignores the dotted boxes.")
    save(figure, path)


def plot_pairs(
    audit: Audit,
    links: Sequence[Link],
    classes: Sequence[str],
    title: str,
    path: Path,
    disputed: Sequence[np.ndarray] = (),
) -> None:
    """Some of the links, a column each, with what is shared, or `disputed`, framed in both."""
    chosen = evenly_spaced(len(links), _PAIRS)
    figure, panels = _panels(2, len(chosen))
    for column, index in enumerate(chosen):
        link = links[index]
        region = disputed[index] if disputed else link.shared_region(audit.samples)
        ends = ((link.first, link.reversed().transfer(region)[0]), (link.second, region))
        for axes, (end, (x1, y1, x2, y2)) in zip(panels[column :: len(chosen)], ends, strict=True):
            _show(
                axes, audit.samples[end], classes, f"{audit.splits[end]}: {audit.samples[end].name}"
            )
            axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color="gold", ls="--"))
    set_title(figure, f"{title} ({len(chosen)} of {len(links)})")
    save(figure, path)


def _panels(rows: int, columns: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(3.6 * columns, 3.6 * rows + 0.5))
    margins = {"left": 0.01, "right": 0.99, "bottom": 0.01, "top": 0.91, "wspace": 0.04}
    panels = list(figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins).flat)
    for axes in panels:
        axes.set_axis_off()
    return figure, panels


def _show(axes: Axes, sample: Sample, classes: Sequence[str], title: str) -> None:
    """An absent image shows as dark grey, under its boxes."""
    pixels = np.full((1, 1), 40, np.uint8)
    if sample.has_image:
        shrink = min(1, _SHOWN_SIDE / max(sample.width, sample.height))
        width, height = (max(1, round(side * shrink)) for side in (sample.width, sample.height))
        with open_grey(sample.scene) as scene:
            pixels = np.concatenate(list(scene.strips(width, height)))
    extent = (0, sample.width, sample.height, 0)
    axes.imshow(pixels, "gray", vmin=0, vmax=255, extent=extent)
    axes.set_title(title[-60:], fontsize=8, pad=10)
    corners = [o.outline[0] if is_quadrilateral(o) else box_corners(o.box) for o in sample.objects]
    numbers = {name: label for label, name in enumerate(classes)}
    names = [found.name for found in sample.objects]
    labels = np.array([numbers[name] for name in names], int)
    draw_boxes(axes, np.reshape(corners, (-1, 4, 2)), labels, names, _MOST_NAMED_BOXES)
