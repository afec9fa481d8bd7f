"""A spawned loader worker must import `compat` before mmdet, though it begins by unpickling."""

import copyreg
from typing import Any

from mmdet.datasets import MultiImageMixDataset


def _blank(kind: type) -> Any:
    return object.__new__(kind)


def install() -> None:
    # A pickle names this function first, and so imports this package before the wrapper's.
    copyreg.pickle(MultiImageMixDataset, lambda dataset: (_blank, (type(dataset),), vars(dataset)))
