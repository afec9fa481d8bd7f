# For ships from any sensor, trained on several sets: the first stage of the shipped `ship`.
_base_ = "compact.py"

model = dict(test_cfg=dict(iou_threshold=0.45, overview_from=160))
model_input = dict(channels=1, scale=1)
train_dataloader = dict(
    batch_pixels=3 * 384**2,
    dataset=dict(
        canvas=384,
        epoch_views=40_000,
        context=(16, 80),
        wide=0.05,
        background=0.4,
        cluttered=0.8,
        simulated_land=100,
        zoom=2.4,
        lengths=(6, 240),  # Longer ships are found in the overview.
        gain=1.8,
        gamma=1.5,
        decibels=0.12,
        speckle=0.25,
        crowds=0.04,
        flip_y=0.5,
        transpose=0.5,
    ),
)
# In a long run, the usual rate and decay keep the weights too noisy for most of it.
optim_wrapper = dict(optimizer=dict(lr=0.005, weight_decay=0.03))
default_hooks = dict(
    param_scheduler=dict(warmup_epochs=0.1), mining=dict(effort=0.06, min_score=0.25, capacity=3000)
)
train_cfg = dict(max_epochs=60, val_interval=10)
