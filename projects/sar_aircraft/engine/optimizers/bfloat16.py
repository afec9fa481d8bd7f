"""Mixed precision in bfloat16, which needs no loss scaling and also works on a CPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from mmengine.optim import OptimWrapper
from mmengine.registry import OPTIM_WRAPPERS
from mmengine.utils import apply_to
from torch import Tensor, nn

from sar_aircraft.models.description import dense_head_of, unwrapped


def has_fast_bfloat16(device: str) -> bool:
    """Without the instructions, bfloat16 is emulated and slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@OPTIM_WRAPPERS.register_module()
class Bfloat16OptimWrapper(OptimWrapper):
    """Runs the forward pass under bfloat16 autocast. Takes `OptimWrapper`'s arguments."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), ExitStack() as stack:
            if (head := dense_head_of(unwrapped(model))) is not None:
                stack.enter_context(head.register_forward_hook(_in_float32))
            with torch.autocast(next(model.parameters()).device.type, torch.bfloat16):
                yield


def _in_float32(_head: nn.Module, _inputs: Any, outputs: Any) -> Any:
    """Half precision is too coarse for the box coordinates that a loss decodes from these."""
    return apply_to(outputs, lambda value: isinstance(value, Tensor), Tensor.float)
