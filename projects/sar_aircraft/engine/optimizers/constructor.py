"""Parameter groups as in YOLOv5."""

from collections import defaultdict
from typing import Any

from mmengine.optim import OptimWrapper
from mmengine.registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS, OPTIMIZERS
from torch import nn

from sar_aircraft.models.dense_heads.single_map import SingleMapHead
from sar_aircraft.models.description import dense_head_of, unwrapped
from sar_aircraft.models.layers.attention import Gate


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class GroupedOptimizerConstructor:
    """YOLOv5's three parameter groups: weights, which alone decay, gains and biases.

    Parameters are grouped by shape, so that none is missed. mmyolo's constructor takes only
    those named `weight` or `bias`.

    Args:
        optim_wrapper_cfg: The config's `optim_wrapper`.
        paramwise_cfg: `dict(gate_lr_mult=M)` puts the layers that compute attention gates in a
            fourth group, at M times the learning rate and with no decay. `classifier_lr_mult` does
            the same for the layers that give a single-map head's class scores. Defaults to None.
    """

    def __init__(
        self, optim_wrapper_cfg: dict[str, Any], paramwise_cfg: dict[str, Any] | None = None
    ) -> None:
        settings = dict(paramwise_cfg or {})
        self.lr_mults = {
            role: factor
            for role in ("gate", "classifier")
            if (factor := settings.pop(f"{role}_lr_mult", None))
        }
        if settings:
            raise ValueError(
                "this paramwise_cfg needs constructor='DefaultOptimWrapperConstructor'"
            )
        self.wrapper_cfg = dict(optim_wrapper_cfg)

    def __call__(self, model: nn.Module) -> OptimWrapper:
        network, optimizer = unwrapped(model), self.wrapper_cfg["optimizer"]
        roles = {
            parameter: role
            for role in self.lr_mults
            for layer in _layers_of(network, role)
            for parameter in layer.parameters()
        }
        by_role = defaultdict(list)
        for name, parameter in network.named_parameters():
            if parameter in roles:
                by_role[roles[parameter]].append(parameter)
            elif parameter.ndim > 1:
                by_role["weight"].append(parameter)
            else:
                by_role["bias" if name.endswith("bias") else "gain"].append(parameter)
        groups = []
        for role in filter(by_role.get, ("weight", "gain", "bias", *self.lr_mults)):
            group: dict[str, Any] = {"params": by_role[role], "role": role}
            if role != "weight":
                group["weight_decay"] = 0
            if role in self.lr_mults:
                group["lr"] = optimizer["lr"] * self.lr_mults[role]
            groups.append(group)
        built = OPTIMIZERS.build({**optimizer, "params": groups})
        return OPTIM_WRAPPERS.build({**self.wrapper_cfg, "optimizer": built})


def _layers_of(network: nn.Module, role: str) -> list[nn.Module]:
    if role == "gate":
        return [layer for layer in network.modules() if isinstance(layer, Gate)]
    head = dense_head_of(network)
    return [head.classify] if isinstance(head, SingleMapHead) else []
