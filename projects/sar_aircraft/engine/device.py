"""The device that a run trains or tests on."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import cv2
import torch
from mmengine.device import get_device

from sar_aircraft.compat.device import set_device_type
from sar_aircraft.errors import UserError

CORES_VARIABLE = "SAR_AIRCRAFT_CORES"
"""The environment variable that limits the cores of a run."""


def usable_cores() -> int:
    """This process's share: within its affinity, its container's quota and its job's grant."""
    names = (CORES_VARIABLE, "SLURM_CPUS_PER_TASK")
    granted = (int(text) for name in names if (text := os.environ.get(name, "")).isdecimal())
    sharing = os.environ.get("LOCAL_WORLD_SIZE") or os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE")
    return max(1, min([cv2.getNumberOfCPUs(), *granted]) // int(sharing or 1))


def gpu_fault(index: int) -> str | None:
    """Why a GPU that torch lists cannot be used, as when this torch has no kernels for it."""
    try:
        torch.ones(1, device=f"cuda:{index}").add(1).item()
    except RuntimeError as error:
        return str(error).strip().partition("\n")[0]
    return None


def working_gpus(among: Iterable[int] | None = None) -> Iterator[int]:
    """The CUDA GPUs that can run a kernel. Each is tried only when the next one is wanted."""
    if torch.cuda.is_available():
        count = torch.cuda.device_count()
        for index in range(count) if among is None else (each % count for each in among):
            if fault := gpu_fault(index):
                logging.getLogger(__name__).warning(f"cuda:{index} is not used ({fault}).")
            else:
                yield index


def _local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))


def require_device(name: str) -> None:
    """Refuse a name that is no device, or a device that this machine lacks."""
    if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]+)?", name):
        raise UserError(f"--device {name}: expected auto, cpu, cuda, cuda:N or mps.")
    if name == "mps" and not torch.backends.mps.is_available():
        raise UserError("--device mps: torch finds no Apple GPU here. Use --device cpu.")
    if name.startswith("cuda"):
        if not (count := torch.cuda.is_available() and torch.cuda.device_count()):
            raise UserError(f"--device {name}: torch finds no CUDA GPU here. Use --device cpu.")
        index = int(name.partition(":")[2] or _local_rank() % count)
        if index >= count:
            raise UserError(f"--device {name}: the last GPU here is cuda:{count - 1}.")
        if fault := gpu_fault(index):
            raise UserError(
                f"--device {name}: torch {torch.__version__} cannot use this GPU ({fault}). For "
                "an older card, install a torch that was built with an older CUDA. Or use --device "
                "cpu."
            )


@contextmanager
def using_device(name: str, launcher: str = "none") -> Iterator[None]:
    """Within this block, configs are prepared for a device and models run on it.

    Args:
        name: `cpu`, `cuda`, `cuda:N` or `mps`; or `auto`, for the first CUDA GPU that works,
            and otherwise the CPU.
        launcher: mmengine's. Several processes each take a GPU of their own, or share the CPU.
    """
    require_device(name)
    kind, _, index = name.partition(":")
    if launcher != "none" and (index or kind == "mps"):
        raise UserError(
            f"--device {name} is one device, and --launcher starts a process for each of several. "
            "Give cuda or cpu, and choose GPUs with CUDA_VISIBLE_DEVICES."
        )
    if kind == "auto":
        own = None if launcher == "none" else [_local_rank()]
        gpu = next(working_gpus(own), None)
        kind = "cpu" if gpu is None else "cuda"
        index = str(gpu) if gpu and launcher == "none" else ""
    with ExitStack() as stack:
        stack.callback(set_device_type, get_device())
        set_device_type(kind)
        stack.callback(torch.set_num_threads, threads := torch.get_num_threads())
        torch.set_num_threads(min(threads, usable_cores()))
        if index:
            stack.enter_context(torch.cuda.device(int(index)))
        yield


@contextmanager
def reporting_out_of_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # Only on CUDA does torch have a type for it.
        is_untyped = re.search("DefaultCPUAllocator|out of memory", str(error))
        if not (is_untyped or isinstance(error, MemoryError | torch.OutOfMemoryError)):
            raise
        raise UserError(f"Out of memory on {get_device()}. {remedy}") from error
