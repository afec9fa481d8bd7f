_base_ = "../stock/tood_r50.py"

recipe = "_base_/fast_recipe_mmdet.py"
model = dict(train_cfg=dict(initial_epoch=1))  # An epoch of crops shows each object eight times.
