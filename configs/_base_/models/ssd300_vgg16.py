_base_ = "mmdet::_base_/models/ssd300.py"

model = dict(
    data_preprocessor=dict(std=[58.395, 57.12, 57.375]),  # As timm's weights expect.
    backbone=dict(
        type="mmyolo.TimmSSDVGG", model_name="vgg16.tv_in1k", pretrained=True, init_cfg=None
    ),
    bbox_head=dict(num_classes=7),
)
