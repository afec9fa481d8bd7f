_base_ = "mmyolo::yolov5/yolov5_s-v61_syncbn_fast_8xb16-300e_coco.py"
# Only the model is wanted, not COCO's data and schedule.
[_base_.pop(key) for key in set(_base_) - {"model"}]

model = dict(
    use_syncbn=False,
    backbone=dict(input_channels=3),
    neck=dict(type="ImprovedPAFPN"),
    bbox_head=dict(type="BalancedYOLOv5Head", head_module=dict(num_classes=7)),
)
