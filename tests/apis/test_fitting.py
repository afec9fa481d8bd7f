from pathlib import Path

import pytest

from sar_aircraft.apis import load_config
from sar_aircraft.apis.fitting import fit_to_data, lift_detection_limit
from sar_aircraft.labels.label_set import LabelledObject, Sample


def fitted(name, sides=(16, 32, 64), repeats=10, **options):
    """Objects twice as wide as tall, in an image that 640 px halves."""
    objects = [LabelledObject("x", (0, 0, 4 * side, 2 * side)) for side in sides] * repeats
    samples = [Sample("a", Path("a"), 1280, 640, tuple(objects))]
    cfg = load_config(f"baselines/{name}.py", options)
    fit_to_data(cfg, ["x"], samples)
    lift_detection_limit(cfg, samples)
    return cfg.model


def test_yolov3_gets_its_largest_anchors_first_as_its_strides_come():
    anchors = fitted("yolov3_d53").bbox_head.anchor_generator.base_sizes
    assert anchors == [[[2 * side, side]] * 3 for side in (64, 32, 16)]


def test_a_pyramid_starts_at_the_small_objects_with_their_shape():
    generator = fitted("retinanet_r50").bbox_head.anchor_generator
    assert generator.octave_base_scale * 8 == pytest.approx((32 * 16) ** 0.5, abs=0.1)
    assert generator.ratios == [0.5] * 3


def test_anchors_can_be_left_as_written():
    generator = fitted("yolov5_s", fit_anchors=False).bbox_head.prior_generator
    assert generator.base_sizes[0][0] == (10, 13)


def test_a_crowded_set_lifts_the_cap_on_detections():
    assert fitted("faster_rcnn_r50", repeats=100).test_cfg.rcnn.max_per_img == 600
