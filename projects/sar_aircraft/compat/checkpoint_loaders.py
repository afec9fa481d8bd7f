"""mmengine unpickles whatever a checkpoint holds. Make it read tensors and plain data only."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from mmengine.runner import checkpoint


def _load_local(filename: str, map_location: Any) -> Any:
    return torch.load(Path(filename).expanduser(), map_location=map_location, weights_only=True)


def install() -> None:
    checkpoint.CheckpointLoader.register_scheme(prefixes="", loader=_load_local, force=True)
    checkpoint.load_url = partial(torch.hub.load_state_dict_from_url, weights_only=True)
