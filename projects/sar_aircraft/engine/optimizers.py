"""Parameter groups, the Muon optimizer, and mixed precision on a CPU."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.model import is_model_wrapper
from mmengine.optim import OptimWrapper
from mmyolo.registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS, OPTIMIZERS
from torch import Tensor, nn


def has_fast_bfloat16(device: str) -> bool:
    """Without the instructions, bfloat16 is emulated and slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported()


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class GroupedOptimizerConstructor:
    """YOLOv5's three groups: weights, which alone decay, gains and biases.

    Grouped by shape, so that none is missed: mmyolo's takes only those named `weight` or `bias`.
    """

    def __init__(self, optim_wrapper_cfg: dict[str, Any], paramwise_cfg: None = None) -> None:
        if paramwise_cfg:
            raise ValueError("paramwise_cfg needs constructor='DefaultOptimWrapperConstructor'")
        self.wrapper_cfg = dict(optim_wrapper_cfg)

    def __call__(self, model: nn.Module) -> OptimWrapper:
        network = model.get_submodule("module") if is_model_wrapper(model) else model
        roles = defaultdict(list)
        for name, parameter in network.named_parameters():
            vector_role = "bias" if name.endswith("bias") else "gain"
            roles["weight" if parameter.ndim > 1 else vector_role].append(parameter)
        groups = [
            {
                "params": roles[role],
                "role": role,
                **({} if role == "weight" else {"weight_decay": 0}),
            }
            for role in ("weight", "gain", "bias")
            if roles[role]
        ]
        optimizer = OPTIMIZERS.build({**self.wrapper_cfg["optimizer"], "params": groups})
        return OPTIM_WRAPPERS.build({**self.wrapper_cfg, "optimizer": optimizer})


def orthogonalize(matrices: Tensor) -> Tensor:
    """Bring the singular values of each matrix near 1, by five Newton-Schulz steps."""
    tall = matrices.shape[-2] > matrices.shape[-1]
    x = matrices.mT if tall else matrices
    x = x / x.norm(dim=(-2, -1), keepdim=True).clamp(min=1e-12)
    if has_fast_bfloat16(x.device.type):
        x = x.bfloat16()
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return (x.mT if tall else x).to(matrices.dtype)


@OPTIMIZERS.register_module()
class ConvMuon(torch.optim.AdamW):
    """Muon (Jordan et al. 2024) for convolution kernels, and fused AdamW for all else.

    torch's own Muon takes matrices only, one at a time. Steps are sized as AdamW's are (Liu et al.
    2025), so both share one learning rate.
    """

    def __init__(self, params: Any, **options: Any) -> None:
        super().__init__(params, fused=True, **options)
        self._step_supports_amp_scaling = False  # The kernels need their gradients unscaled.

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                # A depthwise kernel or a predictor is no mixing of features.
                if weight.grad is not None and weight.ndim == 4 and min(weight.shape[:2]) >= 8:
                    by_shape[weight.shape].append(weight)
            for kernels in by_shape.values():
                self._step_kernels(kernels, group)
        super().step()

    def _step_kernels(self, kernels: list[Tensor], group: dict[str, Any]) -> None:
        # Input channels last: the order that they already have in memory.
        gradients = torch.stack([k.grad.permute(0, 2, 3, 1) for k in kernels if k.grad is not None])
        state = self.state[kernels[0]]
        if not state:
            state.update(step=torch.zeros(()), momenta=torch.zeros_like(gradients))
        momentum = group["betas"][0]
        momenta = state["momenta"].lerp_(gradients, 1 - momentum)
        directions = orthogonalize(gradients.lerp_(momenta, momentum).flatten(2))
        size = 0.2 * max(directions.shape[1:]) ** 0.5
        steps = directions.reshape(gradients.shape).permute(0, 1, 4, 2, 3).unbind()
        torch._foreach_mul_(kernels, 1 - group["lr"] * group["weight_decay"])
        torch._foreach_add_(kernels, steps, alpha=-group["lr"] * size)
        for kernel in kernels:
            kernel.grad = None  # So that AdamW passes it by.


@OPTIM_WRAPPERS.register_module()
class Bfloat16OptimWrapper(OptimWrapper):
    """Mixed precision that needs no loss scaling, and unlike mmengine's works on a CPU."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        device = next(model.parameters()).device.type
        with super().optim_context(model), torch.autocast(device, torch.bfloat16):
            yield
