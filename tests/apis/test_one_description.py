"""Training, testing, compression and detection agree on one model."""

import json
import re
import shutil

import cv2
import numpy as np
import pytest
import torch
from builders import FAST, run, train, write_raster
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from sar_aircraft import Detector
from sar_aircraft.apis import load_config, prepare_config
from sar_aircraft.datasets.simulator import write_simulated_set
from sar_aircraft.deploy.measures import held_out_splits
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.engine.hooks.metadata import metadata_in
from sar_aircraft.errors import UserError
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.models import FusedEMA


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    """A barely trained model of seven types, which gives most boxes several of them."""
    folder = tmp_path_factory.mktemp("typed")
    write_simulated_set(folder / "data", images=60, size=128)
    assert train(FAST, folder / "data", folder, "train_dataloader.dataset.epoch_views=2500") == 0
    return folder


def coco_ap50(samples, classes, results):
    def row(index, name, box, **more):
        size = np.subtract(box[2:], box[:2]).tolist()
        place = {"image_id": index, "category_id": classes.index(name)}
        return place | {"bbox": [*map(float, box[:2]), *size], "area": size[0] * size[1], **more}

    objects = [row(i, o.name, o.box, iscrowd=0) for i, s in enumerate(samples) for o in s.objects]
    truth = COCO()
    truth.dataset = {
        "images": [{"id": index} for index in range(len(samples))],
        "categories": [{"id": index} for index in range(len(classes))],
        "annotations": [each | {"id": number} for number, each in enumerate(objects, 1)],
    }
    truth.createIndex()
    found = [
        row(index, name, box, score=float(score))
        for index, each in enumerate(results)
        for name, box, score in zip(each.names, each.boxes, each.scores, strict=True)
    ]
    scoring = COCOeval(truth, truth.loadRes(found), "bbox")
    for step in (scoring.evaluate, scoring.accumulate, scoring.summarize):
        step()
    return scoring.stats[1]


def test_the_row_as_detected_scores_what_detect_reports(typed, tmp_path, capsys):
    model, options = typed / "best.pth", ("--cfg-options", "data.label_offset=[0,0]")
    flags = ("--split", "train", "--work-dir", tmp_path, *options)
    assert run("test", typed / "config.py", model, *flags) == 0
    assert "as detected" in capsys.readouterr().out
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    detector = Detector.load(model, "torch")
    samples = Checkpoint.read(model).splits_of(read_labels(typed / "data"))["train"].samples
    results = [detector.detect(sample.image, min_score=0.03) for sample in samples]
    expected = coco_ap50(samples, detector.metadata.classes, results)
    assert metrics["as_detected"]["mAP50"] == pytest.approx(expected, abs=0.005)
    assert metrics["mAP50"] > expected + 0.01


def test_prune_starts_from_the_score_that_validation_gave(typed, tmp_path, capsys):
    model = typed / "config.py", typed / "best.pth"
    assert run("test", *model, "--split", "val", "--work-dir", tmp_path / "test") == 0
    assert run("prune", *model, "--rate", 0.25, "--epochs", 0, "--work-dir", tmp_path / "run") == 0
    before = re.search(r"Before.*\| *([\d.]+) *\|\n", capsys.readouterr().out)[1]
    tested = json.loads((tmp_path / "test/metrics.json").read_text())["mAP50-95"]
    assert float(before) == pytest.approx(tested, abs=0.01)


def test_compression_reads_a_set_as_its_run_did_blank_tile_and_all(scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    for path in [*data.rglob("*.png")]:
        pixels = cv2.imread(str(path), 0).astype(np.float32) * ("00009" not in path.name)
        # Two unnamed bands that are unlike each other cannot be read without a choice.
        write_raster(path.with_suffix(".tif"), np.stack([pixels, -20 - pixels / 50]))
        path.unlink()
    assert train(FAST, data, tmp_path, "data.bands=1", "data.pixel_values=amplitude") == 0
    model, flags = tmp_path / "best.pth", ("--rate", 0.25, "--epochs", 0)
    assert run("prune", tmp_path / "config.py", model, *flags, "--work-dir", tmp_path / "p") == 0
    for_export = held_out_splits(Checkpoint.read(model), data).validation
    assert {(each.bands, each.values) for each in for_export.samples} == {(1, "amplitude")}


def renamed(scenes, folder, name):
    for path in shutil.copytree(scenes, folder).rglob("*.xml"):
        path.write_text(re.sub("<name>.*</name>", f"<name>{name}</name>", path.read_text()))
    return folder


def test_fine_tuning_keeps_what_the_model_could_do_for_the_same_objects(scenes, tmp_path):
    def prepared(name):
        cfg = load_config("fast/few_labels.py", {"load_from": "ship"})
        return prepare_config(cfg, renamed(scenes, tmp_path / name, name))

    cfg, ship = prepared("vessel"), Detector.load("ship").metadata
    kept = metadata_in(cfg)
    assert (kept.model_input, kept.finest_resolution) == (ship.model_input, 0.5)
    assert kept.coverage.largest_object == ship.coverage.largest_object
    assert cfg.model.test_cfg.overview_from == ship.overview_from == 160
    assert cfg.model.bbox_head.get("hulls", False) == ship.hulls
    other = prepared("tank")
    assert "overview_from" not in other.model.test_cfg
    assert not metadata_in(other).finest_resolution
    assert (cfg.val_evaluator[0].threshold, other.val_evaluator[0].threshold) == (0.5, None)
    assert (cfg.default_hooks.ema.anchored, other.default_hooks.ema.anchored) == (True, False)


def test_new_types_of_ship_are_learnt_freely(scenes, tmp_path):
    data = renamed(scenes, tmp_path / "data", "cargo ship")
    for path in sorted(data.rglob("*.xml"))[::2]:
        path.write_text(path.read_text().replace("cargo ship", "warship"))
    cfg = prepare_config(load_config("fast/few_labels.py", {"load_from": "ship"}), data)
    assert cfg.model.test_cfg.overview_from == 160
    assert (cfg.default_hooks.ema.anchored, cfg.val_evaluator[0].threshold) == (False, None)


@pytest.mark.parametrize(("anchored", "expected"), [(False, 5), (True, 3)])
def test_an_anchored_average_stops_halfway_from_the_start_even_after_a_resume(anchored, expected):
    def averaged(weight):
        torch.nn.init.constant_((model := torch.nn.Linear(1, 1)).weight, weight)
        return model, FusedEMA(model, anchored, momentum=0.5)

    model, first = averaged(1)
    first.update_parameters(model)
    model, resumed = averaged(5)
    resumed.load_state_dict(first.state_dict())
    for _ in range(5):
        resumed.update_parameters(model)
    assert resumed.module.weight.item() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "setting", "expected"),
    [("boat", None, True), ("airship", None, False), ("target", True, True), ("boat", [], False)],
)
def test_sea_level_is_part_of_the_model(scenes, tmp_path, name, setting, expected):
    cfg = load_config(FAST, {"data.at_sea_level": setting})
    prepared = prepare_config(cfg, renamed(scenes, tmp_path / "data", name))
    assert metadata_in(prepared).at_sea_level == (expected,)


def test_sea_level_is_stored_and_shown(scenes, tmp_path, capsys):
    assert train(FAST, scenes, tmp_path, "data.at_sea_level=[A220]") == 0
    assert "On maps, A220 will lie at sea level" in capsys.readouterr().out
    assert Detector.load(tmp_path / "best.pth", "torch").metadata.sea_level_classes == ["A220"]
    with pytest.raises(UserError, match="expected True, False, or a list"):
        prepare_config(load_config(FAST, {"data.at_sea_level": ["yacht"]}), scenes)
