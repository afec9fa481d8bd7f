_base_ = "../plain.py"

model = dict(
    neck=dict(_delete_=True, type="BiFPN", in_channels=[48, 96, 128], channels=48, finest_only=True)
)
