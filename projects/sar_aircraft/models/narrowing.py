"""Remove channels from single layers. A pruned model's description counts what each layer lost."""

from collections.abc import Mapping, Sequence

from mmdet.models.necks.ssd_neck import L2Norm
from torch import nn
from torch_pruning.pruner import function as pruning

Losses = Mapping[str, Sequence[int]]
"""For each layer's name, how many input and output channels it lost."""

NARROWABLE = (nn.Conv2d, nn.Linear, nn.BatchNorm2d, L2Norm)


class L2NormPruner(pruning.BasePruningFunc):
    """For SSD's normalisation, which learns a scale for each channel."""

    def prune_out_channels(self, layer: L2Norm, idxs: Sequence[int]) -> L2Norm:
        kept = sorted(set(range(layer.n_dims)) - set(idxs))
        layer.weight, layer.n_dims = nn.Parameter(layer.weight.detach()[kept]), len(kept)
        return layer

    def get_out_channels(self, layer: L2Norm) -> int:
        return layer.n_dims

    prune_in_channels = prune_out_channels
    get_in_channels = get_out_channels


def mixes_channels(layer: nn.Module) -> bool:
    """The other layers have one set of channels, which counts as their output."""
    return isinstance(layer, nn.Linear) or (isinstance(layer, nn.Conv2d) and layer.groups == 1)


def remove_channels(layer: nn.Module, inputs: Sequence[int], outputs: Sequence[int]) -> None:
    pruner = _pruner_for(layer)
    if len(inputs) >= pruner.get_in_channels(layer) or len(outputs) >= pruner.get_out_channels(
        layer
    ):
        raise ValueError("pruning leaves a layer with no channel")
    if inputs:
        pruner.prune_in_channels(layer, inputs)
    if outputs:
        pruner.prune_out_channels(layer, outputs)


def narrow(model: nn.Module, losses: Losses) -> None:
    """Give a newly built model a pruned one's shape."""
    layers = dict(model.named_modules())
    for name, (inputs, outputs) in losses.items():
        remove_channels(layers[name], range(inputs), range(outputs))


def _pruner_for(layer: nn.Module) -> pruning.BasePruningFunc:
    if isinstance(layer, nn.Conv2d):
        return pruning.ConvPruner() if layer.groups == 1 else pruning.DepthwiseConvPruner()
    return {
        nn.Linear: pruning.LinearPruner,
        nn.BatchNorm2d: pruning.BatchnormPruner,
        L2Norm: L2NormPruner,
    }[type(layer)]()
