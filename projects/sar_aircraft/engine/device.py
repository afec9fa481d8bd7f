"""The device that a run trains or tests on."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from mmengine.device import get_device

from sar_aircraft.compat.device import set_device_type
from sar_aircraft.errors import UserError


def require_device(name: str) -> None:
    """Refuse a name that is no device, or a device that this machine lacks."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]+)?", name):
        raise UserError(f"--device {name}: expected auto, cpu, cuda, cuda:N or mps.")
    if name == "mps" and not torch.backends.mps.is_available():
        raise UserError("--device mps: torch finds no Apple GPU here. Use --device cpu.")
    if name.startswith("cuda"):
        if not (count := torch.cuda.is_available() and torch.cuda.device_count()):
            raise UserError(f"--device {name}: torch finds no CUDA GPU here. Use --device cpu.")
        if int(name.partition(":")[2] or 0) >= count:
            raise UserError(f"--device {name}: the last GPU here is cuda:{count - 1}.")


@contextmanager
def using_device(name: str, launcher: str = "none") -> Iterator[None]:
    """Within this block, configs are prepared for a device and models run on it.

    Args:
        name: `cpu`, `cuda`, `cuda:N` or `mps`; or `auto`, for CUDA where there is any, and the
            CPU elsewhere.
        launcher: mmengine's. Several processes each take a GPU of their own, or share the CPU.
    """
    require_device(name)
    kind, _, index = name.partition(":")
    if launcher != "none" and (index or kind == "mps"):
        raise UserError(
            f"--device {name} is one device, and --launcher starts a process for each of several. "
            "Give cuda or cpu, and choose GPUs with CUDA_VISIBLE_DEVICES."
        )
    with ExitStack() as stack:
        stack.callback(set_device_type, get_device())
        if kind != "auto":
            set_device_type(kind)
        if index:
            stack.enter_context(torch.cuda.device(int(index)))
        yield
