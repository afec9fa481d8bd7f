# The fast recipe for networks with attention: each sample is one window of one scene. SE and
# coordinate attention pool over a whole sample, so a canvas of unrelated crops tells them nothing.
_base_ = "fast_recipe.py"

train_dataloader = dict(
    batch_pixels=8 * 192**2,
    # With as much context as the canvas is wide, a crop fills it. An epoch is 500 steps.
    dataset=dict(canvas=192, context=(192, 192), wide=0, background=0.15, epoch_views=3400),
)
# At the fast recipe's rate for gates, the backbone's hardly move from where they start.
optim_wrapper = dict(paramwise_cfg=dict(gate_lr_mult=0.4))
train_cfg = dict(max_epochs=6)
# With no search for false alarms, all models of one seed get the same batches.
default_hooks = dict(mining=None, screen=None)
