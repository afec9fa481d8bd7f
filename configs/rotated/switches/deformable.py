_base_ = "../compact.py"

model = dict(backbone=dict(deformable=3))
