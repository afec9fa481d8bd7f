from typing import Any

from mmyolo.models.necks import YOLOv5PAFPN
from mmyolo.models.utils import make_divisible
from mmyolo.registry import MODELS
from torch import Tensor, nn

from sar_aircraft.models.layers.ghost import swap_in_ghost_blocks


@MODELS.register_module()
class ImprovedPAFPN(YOLOv5PAFPN):
    """YOLOv5's PAN, in Ghost blocks if `ghost`, with a `fusion` module such as MFAF after it."""

    def __init__(
        self, ghost: bool = False, fusion: dict[str, Any] | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        cfgs = {"norm_cfg": self.norm_cfg, "act_cfg": self.act_cfg}
        if ghost:
            swap_in_ghost_blocks(self, **cfgs)
        channels = [make_divisible(count, self.widen_factor) for count in self.in_channels]
        self.fusion = (
            MODELS.build(fusion, default_args={"in_channels": channels, **cfgs})
            if fusion
            else nn.Identity()
        )

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        return self.fusion(super().forward(inputs))
