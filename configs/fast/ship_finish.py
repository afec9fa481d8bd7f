# The second stage of the shipped `ship`. After ship.py's strong augmentation, milder crops
# tighten the boxes and bring back the smallest boats.
_base_ = "ship.py"

train_dataloader = dict(
    dataset=dict(
        zoom=2.0,
        gain=1.3,
        gamma=1.2,
        speckle=0.12,
        crowds=0.03,
        flip_y=0.2,
        transpose=0.15,
    )
)
optim_wrapper = dict(optimizer=dict(lr=0.002))
default_hooks = dict(mining=dict(begin=0))
train_cfg = dict(max_epochs=12)
