# For a few labelled scenes and many typed chips, both at 0.5 m a pixel. This is also the second
# stage of the shipped `aircraft`.
_base_ = "aircraft.py"

load_from = "aircraft"
model = dict(backbone=dict(pretrained=False))
train_dataloader = dict(dataset=dict(simulated=dict(images=600, share=0.6), copies=16))
optim_wrapper = dict(optimizer=dict(lr=0.0005))
train_cfg = dict(max_epochs=2)
