# The recipe of the shipped `ship-rotated`, which starts from `ship`.
_base_ = "../fast/ship.py"

model = dict(
    neck=dict(
        _delete_=True, type="BiFPN", in_channels=[48, 96, 128], channels=48, finest_only=True
    ),
    bbox_head=dict(
        type="RotatedQualityHead", loss_bbox=dict(type="ProbIoULoss"), small_match=0.005
    ),
    test_cfg=dict(iou_threshold=0.25),
)
optim_wrapper = dict(optimizer=dict(lr=0.003))
train_cfg = dict(max_epochs=12, val_interval=12)
