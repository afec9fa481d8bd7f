# The paper's whole network. With data.fine_labels, the other chips keep only these coarse classes.
_base_ = "mstar.py"

data = dict(
    coarse=dict(
        tank=["T62", "T72"],
        carrier=["BMP2", "BRDM_2", "BTR60", "BTR70"],
        gun=["2S1", "ZSU_23_4"],
        unarmed=["D7", "ZIL131"],
    )
)
model = dict(
    n1=dict(_delete_=True, type="CompactBackbone", widths=[16, 32, 48, 64], depths=[0, 0, 0, 0]),
    n2=dict(sub_channels=True),
)
