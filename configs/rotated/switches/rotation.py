_base_ = "../compact.py"

train_dataloader = dict(dataset=dict(rotation=180))
