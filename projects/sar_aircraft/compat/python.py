"""Give mmengine and mmcv back what Python has removed."""

import importlib.util
import pkgutil
from typing import Any


def _find_loader(name: str) -> Any:
    spec = importlib.util.find_spec(name)
    return spec and spec.loader


def install() -> None:
    if not hasattr(pkgutil, "find_loader"):  # Python 3.14 removed it.
        pkgutil.find_loader = _find_loader  # type: ignore[assignment]
