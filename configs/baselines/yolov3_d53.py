_base_ = ["../_base_/models/yolov3.py", "../_base_/paper_recipe_mmdet.py"]
