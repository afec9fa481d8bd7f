_base_ = "../plain.py"

model = dict(bbox_head=dict(loss_bbox=dict(type="ProbIoULoss")))
