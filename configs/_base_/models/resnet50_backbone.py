resnet50 = dict(
    _delete_=True,
    type="mmyolo.TimmBackbone",
    model_name="resnet50.a1_in1k",
    out_indices=(1, 2, 3, 4),
    pretrained=True,
)
