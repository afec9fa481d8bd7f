"""Start on the CPU, and move to a GPU once there is enough work to repay starting it."""

from collections.abc import Callable
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np

from sar_aircraft.metadata import ModelMetadata
from sar_aircraft.structures.boxes import Detections

if TYPE_CHECKING:
    from sar_aircraft.inference.backends import Backend

# About what a few cores compute in the seconds that torch and CUDA take to start. Work is counted,
# and not time, so that a command gives the same numbers each time.
GFLOPS_ON_THE_CPU = 1000


class HandoverBackend:
    """Runs an exported model until it has done `GFLOPS_ON_THE_CPU`, and then asks for a GPU's.

    Args:
        exported: The back end to start with. Its screen stays in use.
        metadata: The exported model's, which has its cost.
        on_gpu: Opens the same model on a GPU, or gives None if no GPU works.
    """

    def __init__(
        self, exported: Backend, metadata: ModelMetadata, on_gpu: Callable[[], Backend | None]
    ) -> None:
        self.name, self.screen, self.streams = exported.name, exported.screen, exported.streams
        self._backend, self._on_gpu, self._lock = exported, on_gpu, Lock()
        cost = metadata.size.get("gflops", 0) / metadata.size.get("gflops_input_size", 1) ** 2
        self._pixels_left = GFLOPS_ON_THE_CPU / cost if cost else np.inf

    def __call__(self, tile: np.ndarray, min_score: float) -> Detections:
        with self._lock:
            if self._pixels_left < 0:
                self._backend, self._pixels_left = self._on_gpu() or self._backend, np.inf
                self.name = self._backend.name
            self._pixels_left -= tile.shape[0] * tile.shape[1]
        return self._backend(tile, min_score)
