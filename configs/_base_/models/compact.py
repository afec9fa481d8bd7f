model = dict(
    type="YOLODetector",
    use_syncbn=False,
    data_preprocessor=dict(type="YOLOv5DetDataPreprocessor", mean=[0.0], std=[64.0]),
    backbone=dict(
        type="CompactBackbone", input_channels=1, widths=[32, 48, 96, 128], depths=[0, 2, 2, 3]
    ),
    neck=dict(type="CompactNeck", in_channels=[48, 96, 128], adaptive=False),
    bbox_head=dict(
        type="QualityHead",
        num_classes=7,
        in_channels=48,
        stride=8,
        loss_bbox=dict(type="SIoULoss", loss_weight=2.0),
    ),
    train_cfg=dict(radius=3, spread=0.15, iou_power=2.0),
    test_cfg=dict(score_thr=0.03, iou_threshold=0.55),
)
