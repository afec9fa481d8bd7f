# Crops around objects at one scale. Channels, gain, scale and canvas size follow from the data.
_base_ = "aircraft.py"

model_input = dict(
    channels="auto", size=None, scale="auto", gain="auto", despeckle=0, log_scale=False
)

train_dataloader = dict(
    batch_pixels=2**19,
    num_workers="auto",
    dataset=dict(type="PackedCrops", canvas="auto", wide=0.04),
)
val_dataloader = dict(
    batch_size=1,
    num_workers="auto",
    dataset=dict(
        type="WholeImages",
        pipeline=[
            dict(type="LoadScene"),
            dict(type="Letterbox"),
            dict(type="mmdet.PackDetInputs"),
        ],
    ),
)
test_dataloader = val_dataloader
