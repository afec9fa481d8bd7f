"""Bring small tensors from the host to a model's device without waiting for the device."""

from typing import Any

import torch
from torch import Tensor


def to_device(values: Tensor, device: torch.device) -> Tensor:
    """A blocking copy to a CUDA GPU would first wait for all the work that is queued there."""
    return values.to(device, non_blocking=device.type == "cuda")


def constant(values: Any, like: Tensor) -> Tensor:
    """The same as `like.new_tensor(values)`, which is such a blocking copy."""
    return to_device(torch.tensor(values, dtype=like.dtype), like.device)
