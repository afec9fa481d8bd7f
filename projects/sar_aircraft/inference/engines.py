"""ONNX graphs on the engines that need no torch."""

import importlib.util
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from queue import LifoQueue
from typing import Any, Protocol

import numpy as np

from sar_aircraft.choices import BACKENDS
from sar_aircraft.errors import UserError


class Engine(Protocol):
    name: str
    streams: int

    def outputs(self, array: np.ndarray) -> AbstractContextManager[Sequence[np.ndarray]]:
        """The graph's outputs, which may be written over once the block ends."""


@cache
def _openvino_core() -> Any:
    """The one core of this process.

    Each core replaces the thread's signal stack, and puts the earlier one back when it is freed.
    Cores that are freed out of order leave a freed stack in place, and the next signal crashes.
    """
    import openvino

    # Its first use of NumPy sets up tables, and deadlocks if two threads do that at once.
    tensor = openvino.Tensor(np.zeros(1, np.uint8), shared_memory=True)
    tensor.data.astype(tensor.element_type.to_dtype())
    return openvino.Core()


class OpenVino:
    """With several `streams`, the cores are divided among the inputs of that many threads."""

    name = "openvino"

    def __init__(self, content: bytes, streams: int = 1) -> None:
        core, self.streams = _openvino_core(), streams
        # Unless told, it computes in bfloat16 where it can, which moves boxes and scores.
        options = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
        if streams > 1:
            options |= {"NUM_STREAMS": str(streams), "ENABLE_CPU_PINNING": "NO"}
        compiled = core.compile_model(core.read_model(content), "CPU", options)
        self._idle: LifoQueue[Any] = LifoQueue()
        for _ in range(streams):
            self._idle.put(compiled.create_infer_request())

    @contextmanager
    def outputs(self, array: np.ndarray) -> Iterator[Sequence[np.ndarray]]:
        request = self._idle.get()
        try:
            yield request.infer([array], share_inputs=True, share_outputs=True).to_tuple()
        finally:
            self._idle.put(request)


class OnnxRuntime:
    name, streams = "onnxruntime", 1

    def __init__(self, content: bytes) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Its arena and memory plans grow with each new tile shape.
        options.enable_cpu_mem_arena = options.enable_mem_pattern = False
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])

    @contextmanager
    def outputs(self, array: np.ndarray) -> Iterator[Sequence[np.ndarray]]:
        yield self._session.run(None, {self._session.get_inputs()[0].name: array})


# Fastest first.
_ENGINES: dict[str, Callable[[bytes], Engine]] = {"openvino": OpenVino, "onnxruntime": OnnxRuntime}


def engine_for(backend: str) -> Callable[[bytes], Engine] | None:
    """None for the back ends that run on torch."""
    if backend not in BACKENDS:
        raise UserError(f"Back end {backend!r}: expected one of {', '.join(BACKENDS)}.")
    names = [n for n in _ENGINES if backend in ("auto", n) and importlib.util.find_spec(n)]
    if not names and backend in _ENGINES:
        raise UserError(f"The back end {backend} is not installed: pip install {backend}")
    return _ENGINES[names[0]] if names else None
