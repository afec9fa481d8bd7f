"""A recogniser's checkpoint on PyTorch, and its conversion to ONNX."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.chips import framed
from sar_aircraft.inference.onnx_file import attach_metadata
from sar_aircraft.inference.torch_model import onnx_graph, read_for
from sar_aircraft.models.description import build_stored_model, is_recognizer, measure_size
from sar_aircraft.models.layers.conv import fold_all
from sar_aircraft.recognition.gallery import Gallery, Seen
from sar_aircraft.recognition.metadata import RecognizerMetadata, not_a_recognizer

_BATCH = 128


@torch.no_grad()
def run_on_chips(network: Any, chips: Sequence[np.ndarray]) -> Seen:
    squares = np.array([framed(chip, network.side) for chip in chips])
    device = next(network.eval().parameters()).device
    outputs = [network(batch.to(device)) for batch in torch.from_numpy(squares).split(_BATCH)]
    logits, features = (torch.cat(parts).cpu().numpy() for parts in zip(*outputs, strict=True))
    return Seen(squares, logits, features)


def gallery_of(checkpoint: Checkpoint) -> Gallery:
    if not is_recognizer(checkpoint.model):
        raise not_a_recognizer(checkpoint.path)
    if (stored := checkpoint.content["meta"].get("gallery")) is None:
        raise UserError(
            f"{checkpoint.path}: its training has not ended. Continue it with --resume."
        )
    return Gallery.from_bytes(stored.numpy().tobytes())


class TorchRecognizer:
    def __init__(self, path: Path, device: str, vouched: Collection[str] = ()) -> None:
        checkpoint, self._device = read_for(path, device), device
        gallery, model_input = gallery_of(checkpoint), checkpoint.model_input
        self._network: Any = build_stored_model(checkpoint.model, path, vouched)
        checkpoint.load_weights(self._network)
        self._size = lambda: measure_size(
            build_stored_model(checkpoint.model, path, vouched), asdict(model_input)
        )
        fold_all(self._network.eval().requires_grad_(False)).to(device)
        resolution = checkpoint.metadata.coverage.resolution
        self.metadata = RecognizerMetadata(
            checkpoint.model["side"], model_input.scale or 1, resolution, gallery
        )

    @torch.inference_mode()
    def __call__(self, chips: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        logits, features = self._network(torch.from_numpy(chips).to(self._device))
        return logits.cpu().numpy(), features.cpu().numpy()

    def to_onnx(self) -> bytes:
        example = torch.ones(4, self.metadata.side, self.metadata.side, dtype=torch.uint8)
        sizes = {0: torch.export.Dim.DYNAMIC}
        graph = onnx_graph(self._network, example, sizes, ["chips", "logits", "features"])
        return attach_metadata(graph, replace(self.metadata, size=self._size()).fields())
