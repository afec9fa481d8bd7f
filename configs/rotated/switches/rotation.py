_base_ = "../plain.py"

train_dataloader = dict(dataset=dict(rotation=180))
