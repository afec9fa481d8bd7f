# The paper's network at width n, on the fast recipe.
_base_ = "improved_yolov5_s.py"

model = dict(
    backbone=dict(deepen_factor=0.33, widen_factor=0.25),
    neck=dict(deepen_factor=0.33, widen_factor=0.25),
    bbox_head=dict(head_module=dict(widen_factor=0.25)),
)
