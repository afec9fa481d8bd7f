"""Heat maps of what a detector's scores rest on, by Captum."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from captum.attr import LayerGradientXActivation

from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.errors import UserError
from sar_aircraft.inference.torch_model import types_named_in
from sar_aircraft.models.dense import DenseDetector
from sar_aircraft.models.description import build_stored_model

_MOST_PIXELS = 2048**2


def heat_map(
    model: str | Path,
    image: Path,
    layer: str = "neck",
    class_name: str | None = None,
    config: str | Path | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The image as the model sees it, and a map from 0 to 1 of the evidence for its detections.

    The map is gradient times activation in each cell (HiResCAM). Grad-CAM averages the gradient
    over the image first, which in a mostly empty scene lights up clutter that adds to no score.

    Args:
        model: A checkpoint, or a shipped model's name.
        image: The image file.
        layer: The name of a module of the network. The maps of all its outputs are added.
        class_name: Explain this class alone. Defaults to all.
        config: The checkpoint's config, if its model has your own modules.
    """
    checkpoint = Checkpoint.read(model)
    network: Any = build_stored_model(checkpoint.model, checkpoint.path, types_named_in(config))
    checkpoint.load_weights(network.eval())
    if not DenseDetector.supports(network):
        raise UserError(f"{checkpoint.path}: heat maps need a detector that can be exported.")
    if class_name not in (None, *checkpoint.classes):
        raise UserError(f"{class_name}: expected one of {', '.join(checkpoint.classes)}.")
    dense = DenseDetector(network)
    if layer not in (layers := dict(network.named_modules())):
        raise UserError(
            f"{layer}: no such layer. Try one of {', '.join(dict(network.named_children()))}."
        )

    model_input = checkpoint.model_input
    pixels = np.atleast_3d(model_input.resize(model_input.load(image)))
    height, width = pixels.shape[:2]
    if height * width > _MOST_PIXELS:
        raise UserError(
            f"{image}: is over {_MOST_PIXELS:,} px at the model's scale. Cut a part out."
        )
    padding = [(0, max(-side % 32, 64 - side)) for side in (height, width)]
    padded = np.pad(pixels, [*padding, (0, 0)], constant_values=model_input.padding)

    def total_score(batch: torch.Tensor) -> torch.Tensor:
        scores = dense(batch)[0]
        if class_name:
            scores = scores[..., checkpoint.classes.index(class_name), None]
        # Where nothing reaches the threshold, the best cell is explained.
        return (scores * (scores >= scores.max().clamp(max=checkpoint.metadata.threshold))).sum(
            (1, 2)
        )

    maps = _by_cell(total_score, layers[layer], torch.from_numpy(padded[None]).float())
    heat = np.sum([cv2.resize(each, padded.shape[1::-1]) for each in maps], 0)[:height, :width]
    return pixels, heat / max(heat.max(), 1e-12)


def _by_cell(score: Any, layer: torch.nn.Module, batch: torch.Tensor) -> list[np.ndarray]:
    attributions = LayerGradientXActivation(score, layer).attribute(batch)
    levels = attributions if isinstance(attributions, tuple) else (attributions,)
    return [level[0].detach().sum(0).relu().numpy() for level in levels]


def overlaid(pixels: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """The heat in colour over the image, as BGR."""
    colours = cv2.applyColorMap(np.rint(255 * heat).astype(np.uint8), cv2.COLORMAP_TURBO)
    opacity = 0.75 * np.sqrt(heat)[..., None]
    return np.rint(pixels[..., ::-1] * (1 - opacity) + colours * opacity).astype(np.uint8)
