# The compact model's neck and head on the first three stages of ImageNet's ResNet-18.
_base_ = "compact.py"

model = dict(
    data_preprocessor=dict(mean=[90.0], std=[58.0]),
    backbone=dict(
        _delete_=True,
        type="TimmBackbone",
        model_name="resnet18.a1_in1k",
        out_indices=(2, 3),
        input_channels=1,
        pretrained=True,
    ),
    neck=dict(in_channels=[128, 256]),
    bbox_head=dict(in_channels=128),
)
