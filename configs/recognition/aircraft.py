_base_ = [
    "../_base_/datasets/chips.py",
    "../_base_/schedules/recognition.py",
    "../_base_/default_runtime.py",
]

model = dict(
    type="ParallelRecognizer",
    side=64,
    mirror=True,
    n1=None,
    n1_channels=1,
    n2=dict(
        type="FineNetwork",
        widths=[16, 32, 64, 96],
        depths=[0, 1, 1, 1],
        sub_channels=False,
        rar=dict(type="RecurrentAttentionResidual", steps=2),
    ),
)
# The first three weigh the scores that are joined.
gallery = dict(network=1.0, svm=0.0, templates=20.0, most_chips=3000, unknown_deviations=3.0)
