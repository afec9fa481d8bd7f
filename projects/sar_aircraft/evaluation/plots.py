"""PR curves, the confusion matrix, and truth beside prediction."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from sar_aircraft.evaluation.figures import save, set_names, set_title
from sar_aircraft.evaluation.scores import RECALL_POINTS, Scores
from sar_aircraft.labels.label_set import ANY_CLASS, UNREVIEWED, GroundTruth
from sar_aircraft.rotated import corners_of, from_upright
from sar_aircraft.structures.boxes import Detections

# Beyond this many boxes, their captions hide the image and take minutes to draw.
_MOST_CAPTIONS = 200
_MOST_COLUMNS = 3


def colour_of(label: int) -> str:
    return f"C{label % 10}"


def plot_pr_curves(scores: Scores, title: str, path: Path) -> None:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    present = np.flatnonzero(scores.objects).tolist()
    for label in present:
        name = f"{scores.ap50[label]:.3f}  {scores.classes[label]}"
        axes.plot(RECALL_POINTS, scores.curves[label, 0], lw=1, color=colour_of(label), label=name)
    if len(present):
        mean = scores.curves[present, 0].mean(0)
        axes.plot(RECALL_POINTS, mean, lw=3, color="black", label=f"{mean.mean():.3f}  all")
        figure.legend(loc="outside right center", title="AP50")
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    set_title(figure, title)
    save(figure, path)


def plot_mean_curves(models: Mapping[str, Sequence[Scores]], path: Path) -> None:
    """One line a model: the mean over its classes and seeds, at IoU 0.5."""
    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplots()
    for name, seeds in models.items():
        if len(curves := np.concatenate([s.curves[s.objects > 0, 0] for s in seeds])):
            axes.plot(RECALL_POINTS, curves.mean(0), label=f"{curves.mean():.3f}  {name}")
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    if axes.lines:
        figure.legend(loc="outside right center", title="mAP50")
    save(figure, path)


def plot_accuracy_against_latency(
    models: Mapping[str, tuple[float, Sequence[float]]], path: Path
) -> None:
    """From each model's milliseconds, and its mAP50-95 by seed."""
    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplots()
    for number, (name, (milliseconds, values)) in enumerate(models.items()):
        axes.plot([milliseconds] * len(values), values, "_-", color=colour_of(number), lw=1)
        axes.plot(milliseconds, np.mean(values), "o", color=colour_of(number), label=f" {name}")
    axes.set(xlabel="Milliseconds an image", ylabel="mAP50-95: mean and seeds", xscale="log")
    for set_formatter in (axes.xaxis.set_major_formatter, axes.xaxis.set_minor_formatter):
        set_formatter("{x:g}")
    figure.legend(loc="outside right center")
    save(figure, path)


def plot_confusion(matrix: np.ndarray, classes: Sequence[str], title: str, path: Path) -> None:
    names = [*classes, "background"][: len(matrix)]
    side = min(4 + 0.4 * len(names), 30)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    shares = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*np.nonzero(matrix), strict=True):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, str(matrix[row, column]), ha="center", va="center", color=colour)
    set_names(axes.xaxis, names, rotation=45, ha="right")
    set_names(axes.yaxis, names)
    axes.set(xlabel="Predicted", ylabel="Truth")
    set_title(figure, title)
    save(figure, path)


def plot_example(
    image: np.ndarray,
    truth: GroundTruth,
    found: Mapping[str, Detections],
    classes: Sequence[str],
    title: str,
    path: Path,
) -> None:
    """A panel with the labels, and one for each entry of `found`."""
    height, width = image.shape[:2]
    columns = min(1 + len(found), _MOST_COLUMNS)
    rows = math.ceil((1 + len(found)) / columns)
    size = 6 * columns, 0.5 + rows * (0.3 + 6 * min(height / width, 1.5))
    figure = Figure(figsize=size, layout="constrained")
    panels = [figure.add_subplot(rows, columns, 1 + place) for place in range(1 + len(found))]
    step = 1 + max(height, width) // 2048
    for axes, name in zip(panels, ("Truth", *found), strict=True):
        axes.imshow(image[::step, ::step], "gray", vmin=0, vmax=255, extent=(0, width, height, 0))
        axes.set_title(name)
        axes.set_axis_off()
    names = [UNREVIEWED if label == ANY_CLASS else classes[label] for label in truth.labels]
    draw_boxes(panels[0], corners_of_shapes(truth.shapes), truth.labels, names)
    for axes, each in zip(panels[1:], found.values(), strict=True):
        pairs = zip(each.labels, each.scores, strict=True)
        captions = [f"{classes[label]} {score:.2f}" for label, score in pairs]
        draw_boxes(axes, corners_of_shapes(each.shapes), each.labels, captions)
    set_title(figure, title)
    save(figure, path)


def corners_of_shapes(shapes: np.ndarray) -> np.ndarray:
    return corners_of(shapes if shapes.shape[-1] == 5 else from_upright(shapes.reshape(-1, 4)))


def draw_boxes(
    axes: Axes,
    corners: np.ndarray,
    labels: np.ndarray,
    captions: Sequence[str],
    most_captions: int = _MOST_CAPTIONS,
) -> None:
    """Draw (N, 4, 2) corners in their classes' colours, and caption them if they are few."""
    for label in np.unique(labels):
        outlines = PolyCollection(corners[labels == label], fc="none", ec=colour_of(label), lw=1.2)
        axes.add_collection(outlines, autolim=False)
    if len(captions) > most_captions:
        return
    for (x, y), label, caption in zip(corners.min(1), labels, captions, strict=True):
        backing = {"facecolor": colour_of(label), "pad": 0.8, "linewidth": 0}
        axes.text(x, y, caption, color="white", size=7, va="bottom", bbox=backing, in_layout=False)
