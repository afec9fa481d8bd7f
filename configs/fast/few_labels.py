# For tens or hundreds of labelled objects, with `--from ship`.
_base_ = "compact.py"

optim_wrapper = dict(optimizer=dict(lr=0.001, weight_decay=0.02))
train_dataloader = dict(
    batch_pixels=2**18, dataset=dict(background=0.4, cluttered=0.5, flip_y=0.5, transpose=0.5)
)
