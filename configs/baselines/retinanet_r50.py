_base_ = ["../_base_/models/retinanet_r50.py", "../_base_/paper_recipe_mmdet.py"]
