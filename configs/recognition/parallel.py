# The paper's whole network, with a small N1.
_base_ = "aircraft.py"

data = dict(
    coarse={
        "wide-body": ["Boeing787", "A330"],
        "narrow-body": ["Boeing737", "A320/321", "A220", "ARJ21"],
    }
)
model = dict(
    n1=dict(_delete_=True, type="CompactBackbone", widths=[16, 32, 48, 64], depths=[0, 0, 0, 0]),
    n2=dict(sub_channels=True),
)
