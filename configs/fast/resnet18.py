# For few labels: about six times the compact model's work, from ImageNet weights.
_base_ = ["../_base_/models/resnet18.py", "../_base_/fast_recipe.py"]

optim_wrapper = dict(optimizer=dict(lr=0.003))
train_dataloader = dict(batch_pixels=2**17)
