_base_ = ["mmdet::_base_/models/ssd300.py", "../_base_/paper_recipe_mmdet.py"]

model = dict(
    data_preprocessor=dict(std=[58.395, 57.12, 57.375]),  # As timm's weights expect.
    backbone=dict(
        type="mmyolo.TimmSSDVGG", model_name="vgg16.tv_in1k", pretrained=True, init_cfg=None
    ),
    bbox_head=dict(num_classes=7),
)
model_input = dict(size=300)
# SSD's last layers need the whole 300 px square.
_base_.val_dataloader.dataset.pipeline[1].square = True
_base_.test_dataloader.dataset.pipeline[1].square = True
