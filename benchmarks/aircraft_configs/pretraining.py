# Starting weights from other radar data: SSDD's ships, with MSTAR's vehicles pasted among them.
# ruff: noqa: C408
_base_ = "sar_aircraft::fast/pasted_aircraft.py"

data = dict(hold_out=False)
train_dataloader = dict(dataset=dict(paste=dict(chips="data/MSTAR", spacing=220), copies=2))
train_cfg = dict(max_epochs=6)
