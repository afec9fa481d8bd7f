from collections.abc import Sequence

from mmyolo.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import interpolate

from sar_aircraft.models.layers.conv import RepConv
from sar_aircraft.models.necks.mfaf import AdaptiveFusion


@MODELS.register_module()
class CompactNeck(nn.Module):
    """Fuses the backbone's last levels, coarse to fine, into one map at the finest of them.

    `adaptive` weighs the levels pixel by pixel as MFAF does; otherwise they are added.
    """

    def __init__(self, in_channels: Sequence[int], adaptive: bool = False) -> None:
        super().__init__()
        finer, coarser = in_channels[-2::-1], in_channels[:0:-1]
        self.reducers = nn.ModuleList(
            RepConv(source, target, 1) for source, target in zip(coarser, finer, strict=True)
        )
        self.fusions = nn.ModuleList(AdaptiveFusion(width, 2, None) for width in finer if adaptive)
        self.blends = nn.ModuleList(RepConv(width, width) for width in finer)

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor]:
        x = levels[-1]
        for step, (reduce, blend) in enumerate(zip(self.reducers, self.blends, strict=True)):
            fine, coarse = levels[-2 - step], interpolate(reduce(x), scale_factor=2.0)
            x = blend(self.fusions[step]([fine, coarse]) if self.fusions else fine + coarse)
        return (x,)
