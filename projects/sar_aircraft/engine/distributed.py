"""Training in several processes, on GPUs or on CPUs."""

import os
from typing import Any

import torch
from mmengine.device import get_device
from mmengine.dist import init_dist, is_distributed
from mmengine.logging import print_log
from mmengine.model import MMDistributedDataParallel, revert_sync_batchnorm
from mmengine.registry import MODEL_WRAPPERS

from sar_aircraft.errors import UserError


def join_processes(launcher: str) -> None:
    if launcher == "none" or is_distributed():
        return
    if launcher == "pytorch" and "RANK" not in os.environ:
        raise UserError("--launcher pytorch is for use under torchrun; run tools/dist_train.sh.")
    if get_device() == "cpu":  # mmengine would look for a GPU.
        torch.distributed.init_process_group("gloo")
    else:
        init_dist(launcher)


@MODEL_WRAPPERS.register_module()
class AnyDeviceDistributedDataParallel(MMDistributedDataParallel):
    """mmengine's wrapper, which on the CPU names no GPU and turns SyncBN into plain batch norm.

    Args:
        module: The model.
        device_ids: This process's GPU, as the Runner passes it.
        channels_last: Change the memory format first, as the gradient buckets copy it.
            Defaults to False.
        **options: `MMDistributedDataParallel`'s.
    """

    def __init__(
        self, module: Any, device_ids: list[int], channels_last: bool = False, **options: Any
    ) -> None:
        on_cpu = get_device() == "cpu"
        if on_cpu and any(isinstance(part, torch.nn.SyncBatchNorm) for part in module.modules()):
            print_log("SyncBN needs GPUs, so each process normalises its own batch.", "current")
            module = revert_sync_batchnorm(module)
        if channels_last:
            module.to(memory_format=torch.channels_last)
        super().__init__(module, device_ids=None if on_cpu else device_ids, **options)
