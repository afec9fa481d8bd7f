"""Give mmengine and mmcv back what newer Pythons have taken away."""

import importlib.util
import pkgutil
import warnings
from typing import Any


def _find_loader(name: str) -> Any:
    spec = importlib.util.find_spec(name)
    return spec and spec.loader


def install() -> None:
    # Python 3.14 no longer forks by default. The config's start method holds, with no warning.
    warnings.filterwarnings("ignore", "Multi-processing start method", module="mmengine")
    vars(pkgutil)["find_loader"] = _find_loader  # Python 3.14 removed it.
