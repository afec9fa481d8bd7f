# mmdet's own head and recipe, on the ImageNet ResNet-50 that the other baselines have.
_base_ = ["mmdet::tood/tood_r50_fpn_1x_coco.py", "../_base_/models/resnet50_backbone.py"]

model = dict(backbone=_base_.pop("resnet50"))
