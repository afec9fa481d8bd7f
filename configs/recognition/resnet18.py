# The usual baseline: ImageNet's ResNet-18, fine-tuned, and its own score alone.
_base_ = "aircraft.py"

model = dict(
    side=96,
    n1=dict(_delete_=True, type="TimmBackbone", model_name="resnet18.a1_in1k", out_indices=(4,)),
    n1_channels=3,
    n2=None,
)
train_dataloader = dict(dataset=dict(shift=6))
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=0.002, weight_decay=0.05, fused=True))
train_cfg = dict(max_epochs=8)
gallery = dict(templates=0.0)
