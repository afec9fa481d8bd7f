# The compact model with rotated boxes, and none of the switches.
_base_ = "../fast/compact.py"

model = dict(
    bbox_head=dict(type="RotatedQualityHead", loss_bbox=dict(type="RotatedIoULoss")),
    # Neighbours in a row do not overlap once their boxes turn with them.
    test_cfg=dict(iou_threshold=0.25),
)
