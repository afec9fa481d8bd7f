# The compact model's neck and head on the first three stages of ImageNet's Swin-T.
_base_ = ["../_base_/models/resnet18.py", "../_base_/fast_recipe.py"]

model = dict(
    backbone=dict(
        model_name="swin_tiny_patch4_window7_224.ms_in1k",
        out_indices=(1, 2),
        options=dict(strict_img_size=False),
    ),
    neck=dict(in_channels=[192, 384]),
    bbox_head=dict(in_channels=192),
)
train_dataloader = dict(batch_pixels=2**18)
# Muon's rate would wipe out a transformer's weights.
optim_wrapper = dict(
    optimizer=dict(type="AdamW", lr=0.0002, weight_decay=0.05),
    paramwise_cfg=dict(classifier_lr_mult=10),
    clip_grad=dict(max_norm=10),
)
default_hooks = dict(logger=dict(interval=10), mining=None)
