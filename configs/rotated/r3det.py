# The paper's form: rotated anchors, IoU-smooth-L1 and one feature refining module.
_base_ = "plain.py"

model = dict(
    bbox_head=dict(
        type="R3DetHead",
        anchor_sizes=[(16, 6), (40, 12), (100, 28)],  # Fitted to the data, as many as stand here.
        angles=6,
        refine=[0.05],
        loss_bbox=dict(type="IoUSmoothL1Loss", loss_weight=1.0),
    ),
    train_cfg=dict(_delete_=True, ious=[0.5, 0.6, 0.7], margin=0.1, radius=2),
)
