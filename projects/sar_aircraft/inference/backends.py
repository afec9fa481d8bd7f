"""Engines that run a model on one tile. All take the same pixels and give the same guesses."""

import hashlib
import importlib.util
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from sar_aircraft import __version__, shipped
from sar_aircraft.boxes import Detections
from sar_aircraft.errors import UserError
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
    engines = [n for n in _ENGINES if backend in ("auto", n) and importlib.util.find_spec(n)]
    if not engines and backend in _ENGINES:
        raise UserError(f"The back end {backend} is not installed: pip install {backend}")
    path = shipped.find_model(model, exported=bool(engines))

    if path.suffix.lower() == ".onnx":
        if not engines:
            raise UserError(f"{path}: an exported model runs on openvino or onnxruntime only.")
        return _open_exported(path, engines[0])

    on_gpu = backend == "cuda" or (backend == "auto" and _has_cuda())
    if engines and not on_gpu:
        try:
            return _open_exported(_exported_copy(path), engines[0])
        except (UserError, OSError):
            if backend != "auto":
                raise
    # What cannot be exported runs as it is. A checkpoint that is at fault says so here.
    from sar_aircraft.inference.torch_model import TorchBackend

    direct = TorchBackend(path, "cuda" if on_gpu else "cpu")
    return direct.card, direct


def _open_exported(path: Path, engine: str) -> tuple[Card, Backend]:
    content = path.read_bytes()
    return read_card(content, path), _ENGINES[engine](content)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _exported_copy(checkpoint: Path) -> Path:
    """Made once, in a process of its own, so that torch's memory does not stay with this one."""
    folder = user_cache_path("sar-aircraft", ensure_exists=True)
    copy = folder / f"{digest(checkpoint)[:32]}-{__version__}.onnx"
    with FileLock(copy.with_suffix(".lock")):
        if not copy.exists():
            command = [
                sys.executable,
                "-P",
                "-m",
                "sar_aircraft",
                "export",
                str(checkpoint.absolute()),
            ]
            done = subprocess.run([*command, "--out", str(copy)], capture_output=True, text=True)
            if done.returncode:
                raise UserError(done.stderr.strip().rpartition("\n")[2].removeprefix("error: "))
    return copy


def _has_cuda() -> bool:
    # Importing torch takes seconds, so first look for a sign of a driver.
    if shutil.which("nvidia-smi") is None:
        return False
    import torch

    return torch.cuda.is_available()
