_base_ = ["../_base_/models/ssd300_vgg16.py", "../_base_/fast_recipe_mmdet.py"]

# SSD's last layers need a whole 300 px square.
train_dataloader = dict(dataset=dict(canvas=300))
_base_.val_dataloader.dataset.pipeline[1].least = 300
_base_.test_dataloader.dataset.pipeline[1].least = 300
