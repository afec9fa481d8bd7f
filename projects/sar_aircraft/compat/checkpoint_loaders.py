"""mmengine unpickles whatever a checkpoint holds. Make it load data only, and run nothing."""

import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner import checkpoint


def _history_statistic(owner: object, name: str) -> Callable[..., Any]:
    """Stands in for `getattr`, by which a pickled message hub names its four statistics."""
    if owner is not HistoryBuffer or name not in ("min", "max", "mean", "current"):
        raise pickle.UnpicklingError(f"The checkpoint asks for the attribute {name!r}.")
    return getattr(HistoryBuffer, name)


def _message_hub_globals() -> list[Any]:
    """What mmengine's own checkpoints hold besides tensors: logged values, in numeric arrays."""
    builders: dict[str, Any] = {
        "_reconstruct": np.empty(0).__reduce__()[0],
        "scalar": np.float64(0).__reduce__()[0],
    }
    return [
        HistoryBuffer,
        (_history_statistic, "builtins.getattr"),
        np.ndarray,
        np.dtype,
        *(type(np.dtype(code)) for code in "?bBhHiIlLqQefd"),
        *(
            (builder, f"numpy.{package}.multiarray.{name}")
            for name, builder in builders.items()
            for package in ("core", "_core")
        ),
    ]


def load_file(filename: str | Path, map_location: Any = "cpu") -> Any:
    if map_location == "mps":  # It cannot hold the float64 that a checkpoint may have.
        map_location = "cpu"
    with torch.serialization.safe_globals(_message_hub_globals()):
        return torch.load(Path(filename).expanduser(), map_location, weights_only=True)


def _load_url(url: str, **options: Any) -> Any:
    options["weights_only"] = True
    with torch.serialization.safe_globals(_message_hub_globals()):
        return torch.hub.load_state_dict_from_url(url, **options)


def install() -> None:
    checkpoint.CheckpointLoader.register_scheme(prefixes="", loader=load_file, force=True)
    checkpoint.load_url = _load_url
