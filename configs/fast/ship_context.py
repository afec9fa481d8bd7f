# The third stage of the shipped ship models. A network that has seen only tight crops scores a ship
# too low in wide, empty water, so these crops show much more around each one.
_base_ = "ship_finish.py"

train_dataloader = dict(
    batch_pixels=2 * 384**2,
    dataset=dict(canvas=384, context=(24, 340), background=0.25, epoch_views=1200),
)
optim_wrapper = dict(optimizer=dict(lr=0.001))
train_cfg = dict(max_iters=3000, val_interval=3000)
