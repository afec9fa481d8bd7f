# The second stage of the shipped `ship`. After ship.py's strong augmentation, wider and milder
# crops tighten the boxes, and raise fewer false alarms on open sea.
_base_ = "ship.py"

train_dataloader = dict(
    dataset=dict(
        simulated=[
            dict(scene="sea", images=2400, share=0.15),
            dict(scene="land", images=1200, share=0.08),
        ],
        context=(40, 170),
        background=0.3,
        zoom=1.7,
        lengths=(6, 240),
        gain=1.3,
        gamma=1.2,
        decibels=0,
        speckle=0.08,
        crowds=0,
        flip_y=0,
        transpose=0,
    )
)
optim_wrapper = dict(optimizer=dict(lr=0.001))
default_hooks = dict(mining=dict(begin=0, effort=0.04))
train_cfg = dict(max_epochs=3)
