# For ships from any sensor, trained on several sets: the recipe of the shipped `ship`.
_base_ = "compact.py"

model = dict(
    backbone=dict(widths=[32, 64, 128, 160]),
    neck=dict(in_channels=[64, 128, 160]),
    bbox_head=dict(in_channels=64),
    test_cfg=dict(iou_threshold=0.45, overview_from=160),
)
model_input = dict(channels=1, scale=1)
train_dataloader = dict(
    batch_pixels=2**18,
    dataset=dict(
        canvas=256,
        context=(24, 80),
        background=0.5,
        cluttered=0.8,
        simulated_land=100,
        zoom=2.6,
        lengths=(10, 220),  # Longer ships are found in the overview.
        gain=1.8,
        gamma=1.5,
        decibels=0.12,
        speckle=0.3,
        crowds=0.04,
        flip_y=0.5,
        transpose=0.5,
    ),
)
# In a long run, the usual rate and decay keep the weights too noisy for most of it.
optim_wrapper = dict(optimizer=dict(lr=0.006, weight_decay=0.02))
default_hooks = dict(mining=dict(min_score=0.28))
train_cfg = dict(max_epochs=48, val_interval=12)
