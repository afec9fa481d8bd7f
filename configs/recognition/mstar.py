# Every chip is cut to its middle 85 px, or its size would give the type away.
_base_ = "aircraft.py"

data = dict(root="data/MSTAR")
model = dict(mirror=False)
model_input = dict(scale=0.75)
train_dataloader = dict(dataset=dict(trim=0, zoom=1.05, rotation=5, flip_x=0))
train_cfg = dict(max_epochs=30)
gallery = dict(svm=2.0, templates=5.0)
