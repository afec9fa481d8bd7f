_base_ = "mmdet::yolo/yolov3_d53_8xb8-ms-608-273e_coco.py"
# Only the model is wanted, not COCO's data and schedule.
[_base_.pop(key) for key in set(_base_) - {"model"}]

model = dict(
    # From scratch, as YOLOv5 is; pretrained=True loads ImageNet weights.
    backbone=dict(
        _delete_=True,
        type="mmyolo.TimmBackbone",
        model_name="darknet53.c2ns_in1k",
        out_indices=(3, 4, 5),
        pretrained=False,
    ),
    data_preprocessor=dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]),
    bbox_head=dict(num_classes=7),
)
