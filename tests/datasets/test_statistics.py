from pathlib import Path

import numpy as np
import pytest

from sar_aircraft.datasets.statistics import choose_scale, kmeans_anchors, object_sizes
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.labels.label_set import LabelledObject, Sample


def sample_with(sides):
    objects = tuple(LabelledObject("x", (0, 0, side, side)) for side in sides)
    return Sample("x", Path("x"), 1000, 500, objects)


def test_kmeans_finds_planted_sizes():
    planted = np.array([(8, 12), (40, 20), (90, 120)])
    sizes = np.repeat(planted, 200, 0) * np.random.default_rng(0).lognormal(0, 0.08, (600, 2))
    np.testing.assert_allclose(kmeans_anchors(sizes, 3), planted, rtol=0.03)


def test_fewer_boxes_than_anchors_still_gives_anchors():
    np.testing.assert_allclose(kmeans_anchors(np.array([(20.0, 30.0)]), 9), [(20, 30)] * 9)


def test_sizes_are_those_that_the_model_sees():
    assert object_sizes([sample_with([100])], ModelInput(size=640)).tolist() == [[64, 64]]


@pytest.mark.parametrize(
    ("sides", "scale"), [([28] * 9, 1), ([112] * 9, 1 / 4), ([20, 20] + [112] * 7, 1 / 2)]
)
def test_scale_suits_the_typical_object_and_spares_the_small(sides, scale):
    assert choose_scale([sample_with(sides)]) == scale
