"""Engines that run a model on one tile. All take the same pixels and give the same guesses."""

import hashlib
import importlib.util
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import numpy as np
from platformdirs import user_cache_path

from sar_aircraft import __version__, shipped
from sar_aircraft.boxes import Detections
from sar_aircraft.errors import UserError
from sar_aircraft.files import written_whole
from sar_aircraft.inference.card import Card, read_card

BACKENDS = ("auto", "openvino", "onnxruntime", "torch", "cuda")


class Backend(Protocol):
    name: str

    def __call__(self, tile: np.ndarray, min_score: float) -> Detections:
        """Guesses in a uint8 (H, W, C) tile whose sides are multiples of 32, duplicates and all."""


class OpenVinoBackend:
    name = "openvino"

    def __init__(self, content: bytes) -> None:
        import openvino

        core = openvino.Core()
        # Unless told, it computes in bfloat16 where it can, which moves boxes and scores.
        options = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
        compiled = core.compile_model(core.read_model(content), "CPU", options)
        self._request, self._lock = compiled.create_infer_request(), threading.Lock()

    def __call__(self, tile: np.ndarray, min_score: float) -> Detections:
        with self._lock:
            outputs = self._request.infer([tile[None]], share_inputs=True, share_outputs=True)
            return Detections.above(outputs[0][0], outputs[1][0], min_score)


class OnnxRuntimeBackend:
    name = "onnxruntime"

    def __init__(self, content: bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Its arena and memory plans grow with each new tile shape.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])

    def __call__(self, tile: np.ndarray, min_score: float) -> Detections:
        scores, boxes = self._session.run(None, {"image": tile[None]})
        return Detections.above(scores[0], boxes[0], min_score)


# Fastest first.
_ENGINES: dict[str, Callable[[bytes], Backend]] = {
    "openvino": OpenVinoBackend,
    "onnxruntime": OnnxRuntimeBackend,
}


def open_model(model: str | Path, backend: str) -> tuple[Card, Backend]:
    if backend not in BACKENDS:
        raise UserError(f"Back end {backend!r}: expected one of {', '.join(BACKENDS)}.")
    wants_torch = backend in ("torch", "cuda")
    engines = [n for n in _ENGINES if backend in ("auto", n) and importlib.util.find_spec(n)]
    if not engines and backend in _ENGINES:
        raise UserError(f"The back end {backend} is not installed: pip install {backend}")
    path = shipped.find_model(model, exported=bool(engines))

    if path.suffix.lower() == ".onnx":
        if wants_torch or not engines:
            raise UserError(f"{path}: an exported model runs on openvino or onnxruntime only.")
        content = path.read_bytes()
    else:
        cached = _cache_path(path)
        if not (engines and cached.exists()) or (backend == "auto" and _may_have_cuda()):
            from sar_aircraft.inference.torch_model import TorchBackend, has_cuda

            on_gpu = backend == "cuda" or (backend == "auto" and has_cuda())
            direct = TorchBackend(path, "cuda" if on_gpu else "cpu")
            if on_gpu or not engines or (backend == "auto" and not direct.can_export):
                return direct.card, direct
            if not cached.exists():
                return _open_exported(_remember(direct.to_onnx(), cached), path, engines[0])
        content = cached.read_bytes()
    return _open_exported(content, path, engines[0])


def _open_exported(content: bytes, path: Path, engine: str) -> tuple[Card, Backend]:
    return read_card(content, path), _ENGINES[engine](content)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _cache_path(checkpoint: Path) -> Path:
    return user_cache_path("sar-aircraft") / f"{digest(checkpoint)[:32]}-{__version__}.onnx"


def _remember(content: bytes, path: Path) -> bytes:
    # A read-only home folder only costs the next run another export.
    with suppress(OSError), written_whole(path) as scratch:
        scratch.write_bytes(content)
    return content


def _may_have_cuda() -> bool:
    """Without importing torch, which takes seconds."""
    return shutil.which("nvidia-smi") is not None
