_base_ = "1_yolov5s.py"

model = dict(backbone=dict(plugins=[dict(cfg=dict(type="CoordinateAttention"))]))
