# For tens or hundreds of labelled objects, with `--from ship`.
_base_ = "compact.py"

# So few objects would wear the features out at a higher rate, but new classes start from nothing.
optim_wrapper = dict(
    optimizer=dict(lr=0.0003, weight_decay=0.02), paramwise_cfg=dict(classifier_lr_mult=30)
)
default_hooks = dict(ema=dict(anchored="auto"))
train_dataloader = dict(
    batch_pixels=2**18, dataset=dict(background=0.4, cluttered=0.5, flip_y=0.5, transpose=0.5)
)
