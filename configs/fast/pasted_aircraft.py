# For a few labelled scenes and many typed chips, both at 0.5 m a pixel.
_base_ = "resnet18.py"

data = dict(resolution=0.5)
model = dict(
    backbone=dict(out_indices=(2,)),
    neck=dict(in_channels=[128]),
    bbox_head=dict(shared_score=True, depth=2),
    test_cfg=dict(iou_threshold=0.4),
)
model_input = dict(channels=1, scale=0.5, log_scale=True)
train_dataloader = dict(
    dataset=dict(
        paste=dict(chips="data/SAR-ACD", decoys=0.6),
        copies=16,
        epoch_views=2000,
        context=(24, 72),
        background=0.4,
        zoom=1.25,
        stretch=1.1,
        rotation=20,
        floor=0.3,
        flip_y=0.5,
        transpose=0.5,
    )
)
train_cfg = dict(max_epochs=9)
