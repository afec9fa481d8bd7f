_base_ = "mmdet::_base_/models/retinanet_r50_fpn.py"

model = dict(
    backbone=dict(
        _delete_=True,
        type="mmyolo.TimmBackbone",
        model_name="resnet50.a1_in1k",
        out_indices=(1, 2, 3, 4),
        pretrained=True,
    ),
    bbox_head=dict(num_classes=7),
)
