"""The models that come with the package."""

import json
import re

import cv2
import numpy as np
import pytest
from builders import run

from sar_aircraft import Detector
from sar_aircraft.apis import load_config
from sar_aircraft.apis.prepare import fitted_to
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.overview import overview_of
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.models.description import build_model
from sar_aircraft.shipped import find_model
from sar_aircraft.simulation.airport import simulate_airport
from sar_aircraft.simulation.storage import plain_picture
from sar_aircraft.structures.boxes import ious


@pytest.mark.parametrize(("name", "most"), [("aircraft", 20), ("ship", 5), ("ship-rotated", 5)])
def test_both_forms_together_are_small_and_have_a_card(name, most):
    assert f"`{name}`" in find_model(name).with_suffix(".md").read_text()
    size = sum(find_model(name, exported=form).stat().st_size for form in (True, False))
    assert size < most * 1e6


def drawn_ship():
    rng, level = np.random.default_rng(0), np.full((300, 400), 20, np.uint8)
    cv2.ellipse(level, (250, 120), (24, 6), 30, 0, 360, 230, cv2.FILLED)
    image = cv2.GaussianBlur(level * rng.rayleigh(0.8, level.shape), (3, 3), 0).clip(1, 255)
    return image.astype(np.uint8)


@pytest.mark.parametrize("backend", ["auto", "onnxruntime", "torch"])
def test_ship_finds_a_drawn_ship(backend):
    found = Detector.load("ship", backend).detect(drawn_ship())
    assert found.names == ["ship"]
    assert ious(found.boxes[0], np.array([229, 107, 272, 134])) > 0.6


@pytest.mark.parametrize("backend", ["auto", "onnxruntime", "torch"])
def test_ship_rotated_gives_its_axis_and_length(backend):
    (row,) = Detector.load("ship-rotated", backend).detect(drawn_ship())
    assert row["angle_deg"] == pytest.approx(30, abs=6)
    assert (row["w"], row["h"]) == pytest.approx((49, 13), abs=6)


def airport():
    scene = simulate_airport(np.random.default_rng([9, 3]), 768, 0.5)
    boxes = np.array([found.box for found in scene.objects if found.is_clear])
    return plain_picture(scene.amplitude[0]), boxes


def test_aircraft_states_its_limits_and_its_proposals_are_a_data_set(tmp_path, capsys):
    pixels, boxes = airport()
    (tmp_path / "images").mkdir()
    cv2.imwrite(str(tmp_path / "images/a.png"), pixels)
    arguments = ("--model", "aircraft", "--min-score", 0.4, "--out", tmp_path / "train.json")
    assert run("detect", tmp_path / "images", *arguments) == 0
    assert re.search("18 real aircraft, with .* false alarms", capsys.readouterr().out)
    (proposed,) = read_labels(tmp_path).samples
    assert (ious(boxes[:, None], proposed.boxes).max(1) > 0.5).mean() >= 0.5


@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_aircraft_gives_no_types(backend):
    found = Detector.load("aircraft", backend).detect(airport()[0])
    assert set(found.names) == {"aircraft"}


def test_ship_refuses_pixels_in_which_no_ship_has_a_shape():
    detector = Detector.load("ship")
    assert len(detector.detect(drawn_ship(), resolution=10)) == 1
    with pytest.raises(UserError, match="200 m pixels are too coarse"):
        detector.detect(drawn_ship(), resolution=200)


def test_info_gives_the_same_size_for_both_forms(capsys):
    answers = []
    for exported in (True, False):
        assert run("info", find_model("ship", exported=exported), "--json") == 0
        answers.append(json.loads(capsys.readouterr().out))
    assert answers[0] == answers[1]
    assert answers[0]["classes"] == ["ship"]


@pytest.mark.parametrize(("zoom", "resolution"), [(8, None), (24, 0.05)])
def test_ship_finds_a_ship_that_is_hundreds_of_pixels_long(zoom, resolution):
    image = cv2.resize(drawn_ship()[60:180, 170:330], None, fx=zoom, fy=zoom)
    found = Detector.load("ship").detect(image, resolution=resolution)
    assert ious(found.boxes[0] / zoom, np.array([59, 47, 102, 74])) > 0.6
    assert ("to 0.5 m" in found.note) == bool(resolution)


def test_ship_skips_empty_sea_and_finds_the_same():
    sea = np.tile(drawn_ship()[:, :200], (6, 9))
    sea[900:1200, 700:1100] = drawn_ship()
    detector = Detector.load("ship")
    assert (detector.backend.screen(overview_of(sea[:1792, :1792, None])) >= 0).mean() < 0.02
    screened, whole = (detector.detect(sea, screen=on).boxes for on in (True, False))
    assert len(whole) == 1
    np.testing.assert_allclose(screened, whole, atol=1)


def test_a_compact_config_takes_a_shipped_models_widths():
    for config, name in (("fast/compact.py", "ship"), ("rotated/compact.py", "ship-rotated")):
        checkpoint = Checkpoint.read(name)
        model = fitted_to(load_config(config), checkpoint).model
        checkpoint.load_weights(build_model(model, config))
        assert model.test_cfg.overview_from == 160
