_base_ = ["../_base_/models/yolov5_s.py", "../_base_/paper_recipe.py"]
