_base_ = ["mmdet::_base_/models/retinanet_r50_fpn.py", "resnet50_backbone.py"]

model = dict(backbone=_base_.pop("resnet50"), bbox_head=dict(num_classes=7))
