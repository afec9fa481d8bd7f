"""ImageNet backbones for the baselines, by their timm names."""

from collections.abc import Mapping, Sequence
from typing import Any

from mmdet.models.backbones import SSDVGG
from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn
from torch.nn.functional import interpolate

from sar_aircraft.errors import UserError
from sar_aircraft.models.layers.sampling import deform_last

# Others, such as `checkpoint_path`, would let a checkpoint name a file to load.
_OPTIONS = frozenset(
    {
        "img_size",
        "patch_size",
        "window_size",
        "strict_img_size",
        "dynamic_img_size",
        "drop_path_rate",
    }
)


def _create(model_name: str, *, pretrained: bool, **options: Any) -> nn.Module:
    import timm  # Takes a second, and only the baselines need it.

    # timm also takes `hf-hub:` and `local-dir:` sources, which a checkpoint must not get to name.
    if ":" in model_name or not timm.is_model(model_name):
        raise UserError(f"model_name={model_name!r}: timm has no such model.")
    if not pretrained:
        return timm.create_model(model_name, **options)
    try:
        return timm.create_model(model_name, pretrained=True, **options)
    except Exception as error:  # The hub's client and its transport raise unrelated types.
        raise UserError(
            f"The weights of {model_name} could not be had from huggingface.co "
            f"({type(error).__name__}). Check the connection, or train from scratch with "
            "--cfg-options model.backbone.pretrained=False."
        ) from error


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """The feature maps of any timm model.

    Args:
        model_name: The model's name in timm, such as `resnet50.a1_in1k`.
        out_indices: The stages whose maps are returned.
        pretrained: Fetch ImageNet weights when training starts. Defaults to True.
        deformable: How many of the last 3x3 convolutions are deformable. Defaults to 0.
        input_channels: 1 for grey images, or 3. Defaults to 3.
        options: timm's `img_size`, `patch_size`, `window_size`, `strict_img_size`,
            `dynamic_img_size` and `drop_path_rate`. A transformer needs one of the two that let
            it take any size.
        strides: Resize each map to this stride. A plain ViT's maps all have that of its patches.
        init_cfg: mmengine's initialisation config, used in place of `pretrained`.
    """

    def __init__(
        self,
        model_name: str,
        out_indices: Sequence[int],
        pretrained: bool = True,
        deformable: int = 0,
        input_channels: int = 3,
        options: Mapping[str, Any] | None = None,
        strides: Sequence[int] | None = None,
        init_cfg: Any = None,
    ) -> None:
        super().__init__(init_cfg)
        if unknown := (options or {}).keys() - _OPTIONS:
            raise ValueError(f"options.{min(unknown)}: expected one of {sorted(_OPTIONS)}")
        self.strides = strides
        self.model_name, self.pretrained = model_name, pretrained
        self.options = {
            **(options or {}),
            "features_only": True,
            "out_indices": tuple(out_indices),
            "in_chans": input_channels,
        }
        self.body = _create(model_name, pretrained=False, **self.options)
        deform_last(self.body, deformable)

    def init_weights(self) -> None:
        # Here and not in the constructor, so that testing and resuming download nothing.
        if self.init_cfg:
            super().init_weights()
        elif self.pretrained:
            source = _create(self.model_name, pretrained=True, **self.options)
            self.body.load_state_dict(self.body.state_dict() | source.state_dict())

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        levels = self.body(x)
        if getattr(self.body, "output_fmt", None) == "NHWC":
            levels = [level.permute(0, 3, 1, 2) for level in levels]
        if self.strides:
            sizes = ([side // stride for side in x.shape[2:]] for stride in self.strides)
            pairs = zip(levels, sizes, strict=True)
            levels = [interpolate(level, size, mode="bilinear") for level, size in pairs]
        return tuple(levels)


@MODELS.register_module()
class TimmSSDVGG(SSDVGG):
    """SSD's VGG, with its thirteen ImageNet convolutions from timm.

    Args:
        model_name: The VGG's name in timm.
        pretrained: Fetch ImageNet weights when training starts. Defaults to True.
        **options: `SSDVGG`'s.
    """

    def __init__(self, model_name: str, pretrained: bool = True, **options: Any) -> None:
        super().__init__(**options)
        self.model_name, self.pretrained = model_name, pretrained

    def init_weights(self) -> None:
        super().init_weights()
        if self.pretrained:
            source = _create(self.model_name, pretrained=True).get_submodule("features")
            self.features.load_state_dict(self.features.state_dict() | source.state_dict())
