_base_ = "../plain.py"

train_dataloader = dict(dataset=dict(small_odds=2))
