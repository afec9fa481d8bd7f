"""PR curves, the confusion matrix, and truth beside prediction."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from sar_aircraft.boxes import Detections
from sar_aircraft.datasets.labels import Truth
from sar_aircraft.evaluation.scores import RECALL_POINTS, Scores
from sar_aircraft.files import written_whole

# Class and file names are text, even with dollar signs in them.
_plain_text = matplotlib.rc_context({"text.parse_math": False})


def _colour(label: int) -> str:
    return f"C{label % 10}"


def _save(figure: Figure, path: Path) -> None:
    with written_whole(path) as scratch:
        figure.savefig(scratch, dpi=110)


@_plain_text
def plot_pr_curves(scores: Scores, title: str, path: Path) -> None:
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    present = np.flatnonzero(scores.objects).tolist()
    for label in present:
        name = f"{scores.ap50[label]:.3f}  {scores.classes[label]}"
        axes.plot(RECALL_POINTS, scores.curves[label, 0], lw=1, color=_colour(label), label=name)
    if len(present):
        mean = scores.curves[present, 0].mean(0)
        axes.plot(RECALL_POINTS, mean, lw=3, color="black", label=f"{mean.mean():.3f}  all")
        figure.legend(loc="outside right center", title="AP50")
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    figure.suptitle(title, fontsize=10, wrap=True)
    _save(figure, path)


@_plain_text
def plot_confusion(matrix: np.ndarray, classes: Sequence[str], title: str, path: Path) -> None:
    names = [*classes, "background"]
    side = min(4 + 0.4 * len(names), 30)
    figure = Figure(figsize=(side + 1, side), layout="constrained")
    axes = figure.subplots()
    shares = matrix / np.maximum(matrix.sum(1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*np.nonzero(matrix), strict=True):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, str(matrix[row, column]), ha="center", va="center", color=colour)
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="Truth")
    figure.suptitle(title, fontsize=10, wrap=True)
    _save(figure, path)


@_plain_text
def plot_example(
    image: np.ndarray,
    truth: Truth,
    found: Detections,
    classes: Sequence[str],
    title: str,
    path: Path,
) -> None:
    height, width = image.shape[:2]
    figure = Figure(figsize=(12, 0.8 + 6 * min(height / width, 1.5)), layout="constrained")
    left, right = figure.subplots(1, 2)
    step = 1 + max(height, width) // 2048
    for axes, name in ((left, "Truth"), (right, "Prediction")):
        axes.imshow(image[::step, ::step], "gray", vmin=0, vmax=255, extent=(0, width, height, 0))
        axes.set_title(name)
        axes.set_axis_off()
    for box, label in zip(truth.boxes, truth.labels, strict=True):
        _draw_box(left, box, classes[label], label)
    for box, label, confidence in zip(found.boxes, found.labels, found.scores, strict=True):
        _draw_box(right, box, f"{classes[label]} {confidence:.2f}", label)
    figure.suptitle(title, fontsize=10, wrap=True)
    _save(figure, path)


def _draw_box(axes: Axes, box: np.ndarray, text: str, label: int) -> None:
    x1, y1, x2, y2 = box
    axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color=_colour(label), lw=1.2))
    backing = {"facecolor": _colour(label), "pad": 0.8, "linewidth": 0}
    axes.text(x1, y1, text, color="white", fontsize=7, va="bottom", bbox=backing, in_layout=False)
