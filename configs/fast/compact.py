_base_ = ["../_base_/models/compact.py", "../_base_/fast_recipe.py"]
