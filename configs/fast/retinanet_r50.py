_base_ = ["../_base_/models/retinanet_r50.py", "../_base_/fast_recipe_mmdet.py"]
