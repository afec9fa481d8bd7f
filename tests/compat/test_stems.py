import pytest
import torch

from sar_aircraft.models.description import build_model


@pytest.mark.parametrize(
    "backbone",
    [
        {"type": "CSPNeXt"},
        {"type": "YOLOXCSPDarknet"},
        {"type": "YOLOv7Backbone", "arch": "Tiny"},
        {"type": "YOLOv7Backbone", "arch": "W"},
    ],
)
def test_a_stock_backbone_takes_the_channels_that_its_config_names(backbone):
    grey, colour = (
        build_model(backbone | {"widen_factor": 0.125, "input_channels": count}, "")
        for count in (1, 3)
    )
    shapes = [level.shape for level in colour(torch.rand(2, 3, 64, 64))]
    assert [level.shape for level in grey(torch.rand(2, 1, 64, 64))] == shapes
