# Recommended: with the switches that scored best on validation images.
_base_ = "switches/bifpn.py"

model = dict(bbox_head=dict(loss_bbox=dict(type="ProbIoULoss"), small_match=0.005))
