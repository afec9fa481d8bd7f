_base_ = "../plain.py"

model = dict(bbox_head=dict(small_match=0.005))
