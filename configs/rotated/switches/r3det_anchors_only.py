_base_ = "../r3det.py"

model = dict(bbox_head=dict(refine=[]))
