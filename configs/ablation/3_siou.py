_base_ = "1_yolov5s.py"

model = dict(
    bbox_head=dict(loss_bbox=dict(_delete_=True, type="SIoULoss", theta=4, loss_weight=0.05))
)
