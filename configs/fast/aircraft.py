# The recipe of the shipped `aircraft`: simulated airports, with real chips at their gates.
# Scenes and chips are at 0.5 m a pixel.
_base_ = "compact.py"

data = dict(resolution=0.5, hold_out=False)
model_input = dict(channels=1, scale=0.5, gain="local")
model = dict(
    data_preprocessor=dict(mean=[28.0], std=[16.0]),
    backbone=dict(
        _delete_=True,
        type="TimmBackbone",
        model_name="convnext_atto.d2_in1k",
        out_indices=(1, 2, 3),
        input_channels=1,
        pretrained=True,
    ),
    neck=dict(in_channels=[80, 160, 320]),
    bbox_head=dict(in_channels=80, shared_score=True),
    test_cfg=dict(iou_threshold=0.4),
)
train_dataloader = dict(
    batch_pixels=4 * 256**2,
    dataset=dict(
        simulated=dict(scene="airport", images=500, share=0.85),
        paste=dict(chips="data/SAR-ACD", spacing=380, decoys=1.5, zoom=(0.75, 1.15), rotation=10),
        canvas=256,
        epoch_views=4000,
        context=(36, 110),
        wide=0.15,
        background=0.3,
        cluttered=0.7,
        zoom=1.25,
        stretch=1.12,
        rotation=8,
        gain=1.4,
        gamma=1.3,
        flip_y=0.5,
        transpose=0.5,
    ),
)
optim_wrapper = dict(optimizer=dict(lr=0.0015, weight_decay=0.05))
default_hooks = dict(screen=None, param_scheduler=dict(warmup_epochs=0.2), mining=dict(effort=0.05))
# Longer runs learn more of the simulator, and find fewer real aircraft.
train_cfg = dict(max_epochs=3)
