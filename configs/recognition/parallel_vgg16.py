# With the paper's N1.
_base_ = "parallel.py"

model = dict(
    n1=dict(_delete_=True, type="TimmBackbone", model_name="vgg16.tv_in1k", out_indices=(4,)),
    n1_channels=3,
)
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=0.0003, fused=True))
