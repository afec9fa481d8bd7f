_base_ = "../compact.py"

train_dataloader = dict(dataset=dict(small_odds=2))
