from mmdet.models.dense_heads import SSDHead


def install() -> None:
    # mmdet 3.3.0 reads `loss_cls` to predict, and SSDHead computes its loss without one.
    SSDHead.loss_cls = None
