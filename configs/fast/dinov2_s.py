# The compact model's neck and head on DINOv2's ViT-S. timm resamples its patches from 14 to 16 px.
_base_ = "swin_t.py"

model = dict(
    backbone=dict(
        model_name="vit_small_patch14_dinov2.lvd142m",
        out_indices=(5, 11),
        strides=(8, 16),
        options=dict(_delete_=True, patch_size=16, img_size=256, dynamic_img_size=True),
    ),
    neck=dict(in_channels=[384, 384]),
    bbox_head=dict(in_channels=384),
)
optim_wrapper = dict(optimizer=dict(lr=0.00005))
