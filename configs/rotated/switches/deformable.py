_base_ = "../plain.py"

model = dict(backbone=dict(deformable=3))
