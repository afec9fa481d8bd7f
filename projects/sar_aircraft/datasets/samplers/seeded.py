"""Make each training item depend on its own seed alone."""

from collections.abc import Iterator
from typing import Any

from mmengine.dataset import DefaultSampler
from mmengine.registry import DATA_SAMPLERS


class SampleRequest(int):
    """The index of a training item, with all else that decides it, whichever worker makes it.

    It is an `int`, so that mmdet's batch samplers and data set wrappers can pass it on.
    """

    seed: tuple[int, ...]
    progress: float
    """How far the run was when the epoch began, from 0 to 1."""
    hard_negatives: Any
    """The data set's, if it has any. A worker's copy of the data set is from the first epoch."""

    @classmethod
    def of(
        cls, index: int, seed: tuple[int, ...], progress: float, hard_negatives: Any = ()
    ) -> SampleRequest:
        request = cls(index)
        request.seed, request.progress, request.hard_negatives = seed, progress, hard_negatives
        return request


@DATA_SAMPLERS.register_module()
class SeededSampler(DefaultSampler):
    """Shuffles, and gives each item a seed, so that a resumed run sees the very same batches.

    It takes `DefaultSampler`'s arguments.
    """

    progress = 0.0

    def __iter__(self) -> Iterator[SampleRequest]:
        negatives = getattr(self.dataset, "hard_negatives", ())
        for index in super().__iter__():
            yield SampleRequest.of(index, (self.seed, self.epoch, index), self.progress, negatives)
