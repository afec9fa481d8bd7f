# The second stage of the shipped `ship`. After ship.py's strong augmentation, milder crops
# tighten the boxes and bring back the smallest boats.
_base_ = "ship.py"

train_dataloader = dict(
    dataset=dict(
        background=0.35,
        zoom=1.9,
        lengths=(5, 240),
        stretch=1.15,
        gain=1.6,
        gamma=1.3,
        speckle=0.15,
        crowds=0.025,
        flip_y=0.15,
        transpose=0.1,
    )
)
optim_wrapper = dict(optimizer=dict(lr=0.002, weight_decay=0.05))
train_cfg = dict(max_epochs=16, val_interval=16)
