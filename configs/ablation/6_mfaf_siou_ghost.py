_base_ = "4_mfaf_siou.py"

model = dict(backbone=dict(type="GhostCSPDarknet"), neck=dict(ghost=True))
