_base_ = ["../_base_/models/improved_yolov5_s.py", "../_base_/fast_recipe.py"]
