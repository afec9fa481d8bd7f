# For a few labelled scenes and many typed chips, both at 0.5 m a pixel.
_base_ = "aircraft.py"

load_from = "aircraft"
model = dict(backbone=dict(pretrained=False))
train_dataloader = dict(
    dataset=dict(simulated=dict(images=400, share=0.55), copies=10, epoch_views=1400)
)
optim_wrapper = dict(optimizer=dict(lr=0.0005))
default_hooks = dict(mining=dict(effort=0.1, min_score=0.25))
train_cfg = dict(max_epochs=3)
