# For a few labelled scenes and many typed chips, both at 0.5 m a pixel.
_base_ = "compact.py"

data = dict(resolution=0.5)
model = dict(bbox_head=dict(shared_score=True), test_cfg=dict(iou_threshold=0.4))
model_input = dict(channels=1, scale=0.5, log_scale=True)
train_dataloader = dict(
    batch_pixels=2**18,
    dataset=dict(
        paste=dict(chips="data/SAR-ACD", decoys=0.6),
        copies=64,
        epoch_views=8000,
        context=(24, 72),
        wide=0,
        background=0.4,
        zoom=1.25,
        stretch=1.1,
        rotation=20,
        floor=0.3,
        flip_y=0.5,
        transpose=0.5,
    ),
)
train_cfg = dict(max_epochs=10)
