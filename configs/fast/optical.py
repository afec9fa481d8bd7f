# For optical images from straight above, which have no direction to keep.
_base_ = "resnet18.py"

train_dataloader = dict(
    dataset=dict(
        flip_y=0.5,
        transpose=0.5,
        gain=1.3,
        gamma=1.2,
        zoom=1.4,
        context=(24, 128),  # A bridge is told from a road by the water around it.
        wide=0,
        background=0.35,
    )
)
