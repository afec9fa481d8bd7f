_base_ = "../plain.py"

model = dict(bbox_head=dict(loss_bbox=dict(type="IoUSmoothL1Loss", loss_weight=1.0)))
