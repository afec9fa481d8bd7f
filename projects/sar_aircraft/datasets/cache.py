from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from sar_aircraft.datasets.source import Source

_THREADS = 4


class ImageCache:
    """Every image decoded once, at the model's scale, into one file.

    The system keeps as much of the file in memory as it can spare, so reads are fast, workers
    share it, and the process does not grow with the data set.
    """

    def __init__(self, source: Source, path: Path) -> None:
        self.path, self.channels = path, source.model_input.channels
        offsets = []
        sizes = []
        with path.open("wb") as file:
            for image in _decoded(source):
                offsets.append(file.tell())
                sizes.append(image.shape[1::-1])
                file.write(image.tobytes())
        self.offsets = np.array(offsets)
        self.sizes: np.ndarray = np.array(sizes)
        """(width, height) of each image."""

    def rows(self, image: int, top: int, bottom: int) -> np.ndarray:
        width = int(self.sizes[image, 0])
        row_bytes = width * self.channels
        offset = int(self.offsets[image]) + top * row_bytes
        data = np.fromfile(self.path, np.uint8, (bottom - top) * row_bytes, offset=offset)
        return data.reshape(bottom - top, width, self.channels)


def _decoded(source: Source) -> Iterator[np.ndarray]:
    def decode(image: Path) -> np.ndarray:
        return source.model_input.resize(source.load(image))

    # Executor.map would decode ahead without bound.
    pending: deque[Future[np.ndarray]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for sample in source.samples:
            pending.append(pool.submit(decode, sample.image))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
