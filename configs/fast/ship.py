# The recipe of the shipped `ship`: real sets of ships, with simulated sea and land.
_base_ = "compact.py"

model = dict(bbox_head=dict(hulls=True), test_cfg=dict(iou_threshold=0.45, overview_from=160))
model_input = dict(channels=1, scale=1, gain="local")
train_dataloader = dict(
    batch_pixels=3 * 384**2,
    dataset=dict(
        simulated=[
            dict(scene="sea", images=2400, share=0.33),
            dict(scene="land", images=1200, share=0.2),
        ],
        canvas=384,
        epoch_views=25_000,
        context=(20, 130),  # Only its surroundings tell a bright thing on land from a boat.
        wide=0.12,
        background=0.4,
        cluttered=0.7,
        zoom=2.1,
        lengths=(4, 240),  # Longer ships are found in the overview.
        stretch=1.15,
        gain=1.5,
        gamma=1.35,
        restretched=0.7,
        decibels=0.04,
        speckle=0.2,
        crowds=0.02,
        flip_y=0.5,
        transpose=0.5,
    ),
)
# In a long run, the usual rate and decay keep the weights too noisy for most of it.
optim_wrapper = dict(optimizer=dict(lr=0.004, weight_decay=0.03))
default_hooks = dict(
    param_scheduler=dict(warmup_epochs=0.2),
    mining=dict(effort=0.07, min_score=0.3, capacity=3000, min_length=16),
    screen=dict(interval=6),
)
train_cfg = dict(max_epochs=20, val_interval=10)
