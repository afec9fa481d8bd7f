_base_ = ["../_base_/models/ssd300_vgg16.py", "../_base_/paper_recipe_mmdet.py"]

model_input = dict(size=300)
# SSD's last layers need the whole 300 px square.
_base_.val_dataloader.dataset.pipeline[1].square = True
_base_.test_dataloader.dataset.pipeline[1].square = True
