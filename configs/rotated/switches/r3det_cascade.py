_base_ = "../r3det.py"

model = dict(bbox_head=dict(refine=[0.05, 0.15]))
