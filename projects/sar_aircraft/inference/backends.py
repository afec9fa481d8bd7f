"""Open a model on the fastest back end that can run it."""

import hashlib
import shutil
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

import numpy as np
from filelock import FileLock
from platformdirs import user_cache_path

from sar_aircraft import shipped
from sar_aircraft.errors import UserError
from sar_aircraft.inference.engines import Engine, OpenVino, engine_for
from sar_aircraft.inference.handover import HandoverBackend
from sar_aircraft.inference.onnx_file import NOT_EXPORTABLE, read_metadata, read_screen
from sar_aircraft.inference.screening import Screen
from sar_aircraft.metadata import LARGE_TILE, ModelMetadata
from sar_aircraft.structures.boxes import Detections
from sar_aircraft.version import __version__


class Backend(Protocol):
    name: str
    screen: Screen | None
    streams: int
    """The number of threads that should call it at once."""

    def __call__(self, tile: np.ndarray, min_score: float) -> Detections:
        """Detections before NMS, in a uint8 (H, W, C) tile whose sides are multiples of 32."""


class ExportedBackend:
    def __init__(self, engine: Engine, screen: Screen | None = None) -> None:
        self.name, self._engine, self.screen = engine.name, engine, screen
        self.streams = engine.streams

    def __call__(self, tile: np.ndarray, min_score: float) -> Detections:
        with self._engine.outputs(np.ascontiguousarray(tile)[None]) as (scores, boxes, *hulls):
            return Detections.above(scores[0], boxes[0], min_score, *(each[0] for each in hulls))


class OneClassBackend:
    """Another back end's boxes, without their classes."""

    def __init__(self, backend: Backend) -> None:
        self.name, self._backend, self.screen = backend.name, backend, backend.screen
        self.streams = backend.streams

    def __call__(self, tile: np.ndarray, min_score: float) -> Detections:
        found = self._backend(tile, min_score)
        return replace(found, labels=np.zeros_like(found.labels))


def open_model(
    model: str | Path, backend: str, config: str | Path | None = None, device: str = "auto"
) -> tuple[ModelMetadata, Backend]:
    def exported(
        content: bytes, path: Path, engine: Callable[[bytes], Engine]
    ) -> tuple[ModelMetadata, Backend]:
        metadata = read_metadata(content, path)
        if engine is OpenVino and metadata.tile >= LARGE_TILE:
            # So light a network is only half of the work. With all cores on one tile, each would
            # wait for any that is busy with reading or with Python.
            engine = partial(OpenVino, streams=2)
        return metadata, ExportedBackend(engine(content), _exported_screen(content, engine))

    def on_torch(path: Path, device: str) -> tuple[ModelMetadata, Backend]:
        from sar_aircraft.inference.torch_model import TorchBackend

        direct = TorchBackend(path, device, config)
        if config and backend != "auto" and (engine := engine_for(backend)):
            return exported(direct.to_onnx(), path, engine)
        return direct.metadata, direct

    def on_gpu() -> Backend | None:
        gpu = _working_gpu()
        return on_torch(shipped.find_model(model), gpu)[1] if gpu else None

    metadata, opened = open_either(model, backend, exported, on_torch, not config, device)
    has_checkpoint = shipped.find_model(model).suffix.lower() != ".onnx"
    if backend == device == "auto" and has_checkpoint and isinstance(opened, ExportedBackend):
        return metadata, HandoverBackend(opened, metadata, on_gpu)
    return metadata, opened


def _exported_screen(content: bytes, engine: Callable[[bytes], Engine]) -> Screen | None:
    if not (graph := read_screen(content)):
        return None
    # On a thread, a large scene has it ready sooner, and a small image can be searched meanwhile.
    compiler = ThreadPoolExecutor(1)
    compiled = compiler.submit(engine, graph)
    compiler.shutdown(wait=False)

    def screen(overview: np.ndarray) -> np.ndarray:
        with compiled.result().outputs(overview[None]) as (logits,):
            return logits[0].copy()

    return screen


def open_either[Opened](
    model: str | Path,
    backend: str,
    exported: Callable[[bytes, Path, Callable[[bytes], Engine]], Opened],
    on_torch: Callable[[Path, str], Opened],
    use_cache: bool = True,
    device: str = "auto",
) -> Opened:
    """`use_cache` is off for a model with the user's own code, which may change unseen."""
    engine = engine_for(backend)
    is_exported = shipped.find_model(model).suffix.lower() == ".onnx"
    may_choose = backend == device == "auto"
    device = _device_for(backend, device, is_exported=is_exported)
    engine = engine if device == "cpu" else None
    path = shipped.find_model(model, exported=bool(engine))
    if path.suffix.lower() == ".onnx":
        if not engine:
            raise UserError(f"{path}: an exported model runs on openvino or onnxruntime only.")
        return exported(path.read_bytes(), path, engine)

    if engine and use_cache:
        try:
            content = _exported_copy(path).read_bytes()
        except UserError, OSError:
            if backend != "auto":
                raise
        else:
            return exported(content, path, engine)
    # What cannot be exported runs as it is. A checkpoint that is at fault says so here.
    return on_torch(path, (may_choose and _working_gpu()) or device)


def _device_for(backend: str, device: str, *, is_exported: bool) -> str:
    """Where to start. A GPU takes seconds to start, in which a CPU searches a whole scene."""
    if device == "auto":
        return "cuda" if backend == "cuda" else "cpu"
    if device != "cpu" and (is_exported or backend not in ("auto", "torch", "cuda")):
        raise UserError(
            f"--device {device}: exported models and their back ends run on the cpu only. For a "
            "GPU, give a checkpoint or a shipped model's name, and no --backend."
        )
    if backend == "cuda" and not device.startswith("cuda"):
        raise UserError(f"--backend cuda cannot run on --device {device}. Give one of the two.")
    return device


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _exported_copy(checkpoint: Path) -> Path:
    """Made once, in a process of its own, so that torch's memory does not stay with this one."""
    folder = user_cache_path("sar-aircraft", ensure_exists=True)
    copy = folder / f"{digest(checkpoint)[:32]}-{__version__}.onnx"
    with FileLock(copy.with_suffix(".lock")):
        if (refusal := copy.with_suffix(".refused")).exists():
            raise UserError(f"{checkpoint}: {NOT_EXPORTABLE}")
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
            if NOT_EXPORTABLE in done.stderr:
                refusal.touch()
            if done.returncode:
                raise UserError(done.stderr.strip().rpartition("\n")[2].removeprefix("error: "))
    return copy


def _working_gpu() -> str | None:
    # Importing torch takes seconds, so first look for a sign of a driver.
    if shutil.which("nvidia-smi") is None or find_spec("mmyolo") is None:
        return None
    from sar_aircraft.engine.device import working_gpus

    return next((f"cuda:{index}" for index in working_gpus()), None)
