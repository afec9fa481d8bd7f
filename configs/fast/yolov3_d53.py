_base_ = ["../_base_/models/yolov3.py", "../_base_/fast_recipe_mmdet.py"]

optim_wrapper = dict(optimizer=dict(lr=0.001))  # It starts from scratch.
