# The shipped recipe, with less variation in size and contrast, and shorter training.
# ruff: noqa: C408
_base_ = "sar_aircraft::fast/pasted_aircraft.py"

train_dataloader = dict(
    dataset=dict(
        paste=dict(zoom=(0.85, 1.1)), copies=40, zoom=1.12, stretch=1.07, gain=1.3, gamma=1.2
    )
)
train_cfg = dict(max_epochs=6)
