_base_ = "1_yolov5s.py"

model = dict(backbone=dict(type="GhostCSPDarknet"), neck=dict(ghost=True))
