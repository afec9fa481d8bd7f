import csv
import json

import cv2
import numpy as np
import pytest
from builders import (
    RECOGNIZER,
    TINY,
    chip_folders,
    only_message,
    run,
    scene_set,
    shape_chip,
    train,
    write,
)

from sar_aircraft import Recognizer
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.labels.label_set import LabelledObject

TYPES = ("bar", "cross", "post")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """`line` is a coarse class: some of its chips have no type."""
    folder = tmp_path_factory.mktemp("recognizer")
    data = chip_folders(folder / "data", dict.fromkeys(TYPES, 60))
    chip_folders(folder / "more", {"bar": 10}, seed=1).joinpath("bar").rename(data / "line")
    config = write(
        folder / "mine.py",
        f"_base_ = 'sar_aircraft::{RECOGNIZER}'\n"
        "data = dict(coarse=dict(_delete_=True, line=['bar', 'post'], other=['cross']))",
    )
    assert train(config, data, folder, *TINY[RECOGNIZER], epochs=2) == 0
    assert run("export", folder / "best.pth", "--out", folder / "model.onnx") == 0
    return folder


def fresh(names, seed=5):
    rng = np.random.default_rng(seed)
    return [shape_chip(rng, name) for name in names]


def test_testing_reports_accuracy_on_held_out_chips(trained, capsys):
    assert run("test", trained / "config.py", trained / "best.pth") == 0
    metrics = json.loads((trained / "test/metrics.json").read_text())
    assert metrics["accuracy"] == 1
    assert metrics["confusion"] == (6 * np.eye(3)).tolist()
    assert metrics["ECE"] < 0.1
    assert "18 all" in capsys.readouterr().out


def test_every_back_end_gives_the_same_answers_at_any_gain(trained):
    chips = fresh(TYPES * 2)
    expected = Recognizer.load(trained / "best.pth", "torch").recognize(chips)
    assert [each.name for each in expected] == list(TYPES * 2)
    for backend in ("openvino", "onnxruntime"):
        recognizer = Recognizer.load(trained / "model.onnx", backend)
        typed = recognizer.recognize([chip.astype(np.uint16) * 37 for chip in chips])
        for ours, theirs in zip(typed, expected, strict=True):
            assert ours.probabilities == pytest.approx(theirs.probabilities, abs=1e-3)
            assert {known["type"] for known in recognizer.evidence_for(ours)} == {ours.name}


def test_a_new_type_is_unknown_until_a_few_of_its_chips_are_added(trained, tmp_path):
    recognizer = Recognizer.load(trained / "model.onnx")
    assert {each.name for each in recognizer.recognize(fresh(["gate", None] * 5))} == {"unknown"}
    wider = recognizer.with_known(chip_folders(tmp_path, {"gate": 8}, seed=2))
    names = [each.name for each in wider.recognize(fresh(["gate"] * 10 + [*TYPES]))]
    assert names[:10].count("gate") >= 8
    assert names[10:] == list(TYPES)
    assert recognizer.gallery.types == list(TYPES)


def test_loose_chips_are_listed_least_certain_first_and_names_stay_text(trained, tmp_path):
    (tmp_path / "chips").mkdir()
    for name, chip in zip(("=1+1", "<b>", "z"), fresh(["bar", "post", None]), strict=True):
        cv2.imwrite(str(tmp_path / "chips" / f"{name}.png"), chip)
    outputs = ("--out", tmp_path / "t.csv", "--out", tmp_path / "t.html")
    assert run("recognize", tmp_path / "chips", "--model", trained / "model.onnx", *outputs) == 0
    rows = list(csv.DictReader((tmp_path / "t.csv").read_text().splitlines()))
    assert (rows[0]["image"], rows[0]["class"]) == ("z.png", "unknown")
    assert {row["image"]: row["class"] for row in rows[1:]} == {
        "'=1+1.png": "bar",
        "<b>.png": "post",
    }
    assert {row["labelled_by"] for row in rows} == {"model"}
    page = (tmp_path / "t.html").read_text()
    assert "&lt;b&gt;.png" in page
    assert page.count("<img") == 12


def test_a_coarse_set_gets_marked_proposals_and_keeps_its_own_types(trained, tmp_path):
    pixels, objects = np.full((60, 240), 10, np.uint8), []
    given = ("line", "plane", "bar", "plane")
    for number, chip in enumerate(fresh(["post", "cross", "cross", None])):
        height, width = chip.shape
        pixels[:height, 60 * number :][:, :width] = chip
        objects.append(LabelledObject(given[number], (60 * number, 0, 60 * number + width, height)))
    data = scene_set(tmp_path / "coarse", {"a": (pixels, objects)})
    assert (
        run("recognize", data, "--model", trained / "model.onnx", "--out", tmp_path / "fine") == 0
    )
    (sample,) = read_labels(tmp_path / "fine").samples
    assert [found.name for found in sample.objects] == ["post", "cross", "bar", "plane"]
    assert [found.box for found in sample.objects] == [found.box for found in objects]
    assert (tmp_path / "fine/Annotations/a.xml").read_text().count("<labelled_by>model<") == 2


def test_detect_keeps_its_boxes_and_takes_the_recogniser_s_types(trained, tmp_path, capsys):
    rng, level = np.random.default_rng(0), np.full((300, 400), 20, np.uint8)
    cv2.ellipse(level, (250, 120), (24, 6), 30, 0, 360, 230, cv2.FILLED)
    image = cv2.GaussianBlur(level * rng.rayleigh(0.8, level.shape), (3, 3), 0).clip(1, 255)
    cv2.imwrite(str(scene := tmp_path / "scene.png"), image.astype(np.uint8))
    command = ("detect", scene, "--model", "ship", "--out")
    assert run(*command, tmp_path / "a.csv") == 0
    assert run(*command, tmp_path / "b.csv", "--recognizer", trained / "model.onnx") == 0
    (plain,), (typed,) = (
        csv.DictReader((tmp_path / f"{n}.csv").read_text().splitlines()) for n in "ab"
    )
    assert 0 < float(typed.pop("type_confidence")) <= 1
    assert typed == plain | {"class": "unknown"}

    capsys.readouterr()
    assert run("detect", scene, "--model", trained / "model.onnx", "--out", tmp_path / "c.csv") == 1
    assert "is a recogniser" in only_message(capsys)
    assert run("recognize", scene, "--model", "ship", "--out", tmp_path / "c.csv") == 1
    assert "is a detector" in only_message(capsys)


def test_one_type_is_not_enough(tmp_path, capsys):
    assert train(RECOGNIZER, chip_folders(tmp_path / "data", {"bar": 5}), tmp_path / "run") == 1
    assert "two types or more" in only_message(capsys)
