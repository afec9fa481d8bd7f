"""A checkpoint on PyTorch, and its conversion to ONNX."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from mmengine import Config

from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.engine.config import read_config
from sar_aircraft.engine.device import require_device
from sar_aircraft.engine.stock_checkpoint import read_checkpoint
from sar_aircraft.errors import UserError
from sar_aircraft.evaluation.metric import to_detections
from sar_aircraft.inference.onnx_file import (
    NOT_EXPORTABLE,
    attach_metadata,
    attach_screen,
    not_a_detector,
)
from sar_aircraft.inference.screening import Screen
from sar_aircraft.metadata import LARGE_TILE, ModelMetadata
from sar_aircraft.models import CompactBackbone
from sar_aircraft.models.dense import DenseDetector, least_side
from sar_aircraft.models.dense_heads.single_map import SingleMapHead
from sar_aircraft.models.description import (
    blank_sample,
    build_stored_model,
    is_recognizer,
    measure_size,
    nested_dicts,
    overview_from,
)
from sar_aircraft.models.screen import ScreenNetwork
from sar_aircraft.structures.boxes import Detections

if TYPE_CHECKING:
    import onnx

_WIDE_TILE, _USUAL_TILE = 1280, 640
_NO_LIMIT = 10**6
_USUAL_IOU_THRESHOLD = 0.7  # For a model that needs no NMS itself, to join its tiles.


def types_named_in(config: str | Path | None) -> set[str]:
    """The model types that a config vouches for. Reading it imports the user's own modules."""
    return _types_in(read_config(config) if config else None)


def _types_in(cfg: Config | None) -> set[str]:
    parts = nested_dicts([cfg.get("model"), cfg.get("data_preprocessor")]) if cfg else ()
    return {part[key] for part in parts for key in ("type", "base_type") if key in part}


def with_network(metadata: ModelMetadata, network: Any, description: Any) -> ModelMetadata:
    """Fill in the fields that follow from the network and its config."""
    coverage = metadata.coverage
    head = getattr(network, "bbox_head", None)
    # Only plain convolutions are free of the input's size. Others keep near their training's.
    trained_side = round(coverage.largest_image * coverage.scale)
    tile = metadata.model_input.size or int(np.clip(trained_side, _USUAL_TILE, _WIDE_TILE))
    if isinstance(head, SingleMapHead):
        tile = LARGE_TILE if isinstance(network.backbone, CompactBackbone) else _WIDE_TILE
    parts = nested_dicts(description.get("test_cfg"))
    thresholds = [
        _USUAL_IOU_THRESHOLD,
        *(p["iou_threshold"] for p in parts if "iou_threshold" in p),
    ]
    return replace(
        metadata,
        iou_threshold=thresholds[-1],
        tile=tile,
        rotated=getattr(head, "rotated", False),
        shared_score=getattr(head, "shared_score", False),
        box_voting=getattr(head, "box_voting", False),
        overview_from=overview_from(description),
        calibration=tuple((description.get("test_cfg") or {}).get("calibration", ())),
        hulls=getattr(head, "measure", None) is not None,
    )


class PredictBackend:
    """Any detector, through its own prediction step."""

    name, streams = "torch", 1
    screen: Screen | None = None

    def __init__(self, network: Any) -> None:
        self._network = network

    @torch.no_grad()
    def __call__(self, tile: np.ndarray, min_score: float) -> Detections:
        network = self._network
        lacking = [(0, max(0, least_side(network) - side)) for side in tile.shape[:2]]
        tile = np.pad(tile, [*lacking, (0, 0)])
        batch = {
            "inputs": [torch.from_numpy(tile).permute(2, 0, 1)],
            "data_samples": [blank_sample(*tile.shape[:2])],
        }
        if isinstance(head := getattr(network, "bbox_head", None), SingleMapHead):
            # Its own NMS, before the scan's, would merge boxes that `detect` keeps apart.
            levels = network.extract_feat(network.data_preprocessor(batch)["inputs"])
            return _above(head.decode(levels), min_score)
        found = to_detections(network.test_step(batch)[0].pred_instances)
        return found[found.scores >= min_score]


class TorchBackend:
    """A detector's checkpoint. `config` vouches for its types, or describes a stock one."""

    streams = 1

    def __init__(self, path: Path, device: str, config: str | Path | None = None) -> None:
        self.name = "cuda" if device.startswith("cuda") else "torch"
        self._device, self._path = device, path
        require_device(device)
        cfg = read_config(config) if config else None
        checkpoint, vouched = read_checkpoint(path, cfg), _types_in(cfg)
        if is_recognizer(checkpoint.model):
            raise not_a_detector(path)
        for part in nested_dicts(checkpoint.model.get("test_cfg")):
            if "score_thr" in part:
                part.update(max_per_img=_NO_LIMIT, nms_pre=_NO_LIMIT)
        self._build: Any = lambda: build_stored_model(checkpoint.model, path, vouched)
        checkpoint.load_weights(detector := self._build())
        detector.eval().requires_grad_(False)
        self.metadata = with_network(checkpoint.metadata, detector, checkpoint.model)
        self._dense = DenseDetector(detector).eval() if DenseDetector.supports(detector) else None
        self._predict = PredictBackend(detector)
        (self._dense or detector).to(device)
        self.screen: Screen | None = None
        if entry := checkpoint.content["meta"].get("screen"):
            self._screen = ScreenNetwork.stored(entry, checkpoint.model_input.channels).to(device)
            self.screen = self._screened

    @torch.inference_mode()
    def _screened(self, overview: np.ndarray) -> np.ndarray:
        return self._screen(torch.from_numpy(overview[None]).to(self._device))[0].cpu().numpy()

    @torch.inference_mode()
    def __call__(self, tile: np.ndarray, min_score: float) -> Detections:
        if self._dense is None:
            return self._predict(tile, min_score)
        return _above(self._dense(torch.from_numpy(tile[None]).to(self._device)), min_score)

    def to_onnx(self) -> bytes:
        if self._dense is None:
            raise UserError(f"{self._path}: {NOT_EXPORTABLE}")
        example = torch.zeros(1, 384, 448, self.metadata.model_input.channels, dtype=torch.uint8)
        rows, columns = (32 * torch.export.Dim(name, min=2) for name in ("rows", "columns"))
        names = ["image", "scores", "boxes", "hulls"][: 1 + len(self._dense(example))]
        try:
            graph = onnx_graph(self._dense, example, {1: rows, 2: columns}, names)
        except torch.onnx.OnnxExporterError as error:
            reason = str(error.__cause__ or error).strip().partition("\n")[0]
            raise UserError(
                f"{self._path}: PyTorch cannot turn its network into ONNX ({reason}). "
                "Detect with --backend torch."
            ) from error
        if self.screen:
            sizes = {axis: 8 * torch.export.Dim(f"cells_{axis}", min=2) for axis in (1, 2)}
            attach_screen(graph, onnx_graph(self._screen, example, sizes, ["overview", "logits"]))
        # Counted on the network as it was trained, not as it was folded.
        size = measure_size(self._build(), asdict(self.metadata.model_input))
        return attach_metadata(graph, replace(self.metadata, size=size).fields())


def _above(outputs: Sequence[torch.Tensor], min_score: float) -> Detections:
    """From a batch of one. Thresholding first leaves little to copy from a GPU."""
    kept = outputs[0][0].amax(1) >= min_score
    scores, boxes, *hulls = (output[0, kept].cpu().numpy() for output in outputs)
    return Detections.above(scores, boxes, min_score, *hulls)


def read_for(path: Path, device: str) -> Checkpoint:
    require_device(device)
    return Checkpoint.read(path)


def onnx_graph(
    network: torch.nn.Module, example: torch.Tensor, sizes: dict[int, Any], names: list[str]
) -> onnx.ModelProto:
    """`names` are the input's, then the outputs'."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (example,),
            dynamic_shapes=(sizes,),
            input_names=names[:1],
            output_names=names[1:],
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    # The exporter's notes hold stack traces, with the paths of the machine that it ran on.
    for part in (graph.graph, *graph.graph.node, *graph.graph.value_info, *graph.graph.input):
        del part.metadata_props[:]
    return graph
