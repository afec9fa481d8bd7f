import csv
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from builders import FAST, RECOGNIZER, TINY, chip_folders, coco, only_message, run, scene_set, write

from sar_aircraft.apis.comparison.plan import Conditions, load_configs
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.errors import UserError
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.labels.label_set import LabelledObject
from sar_aircraft.labels.splits import make_splits


def rows_of(path):
    return {row["Model"]: row for row in csv.DictReader(path.read_text().splitlines())}


def test_compare_trains_scores_resumes_and_survives_a_failed_run(scenes, tmp_path, capsys):
    base = "_base_ = 'sar_aircraft::fast/compact.py'\n"
    good = write(tmp_path / "50%_good.py", base)
    bad = write(tmp_path / "bad.py", base + "model = dict(neck=dict(type='Nothing'))")
    work = tmp_path / "work"
    common = ("--data", scenes, "--work-dir", work, "--seeds", 0, "--cfg-options", *TINY[FAST])
    assert run("compare", good, bad, "--epochs", 1, "--jobs", 2, "--ray", "local", *common) == 1
    assert "bad, seed 0" in capsys.readouterr().err
    metrics = json.loads((work / "50%_good/seed0/test/metrics.json").read_text())
    (row,) = rows_of(work / "table3.csv").values()
    assert float(row["mAP50"]) == pytest.approx(metrics["mAP50"], abs=1e-5)
    assert float(row["FPS"]) > 0
    assert r"50\%\_good & " in (work / "table3.tex").read_text()
    assert (work / "accuracy_latency.png").exists()

    assert run("compare", good, "--epochs", 1, *common) == 0
    assert "0 of 1 runs to do" in capsys.readouterr().out
    assert run("compare", good, "--epochs", 2, *common) == 1
    assert "other settings" in only_message(capsys)


def test_a_peer_s_results_are_matched_by_name_or_by_id(scenes, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sar_aircraft.evaluation.plots.save", lambda *_: None)
    labels = read_labels(scenes)
    exact = [
        {"image_id": sample.image.stem, "category_id": 0, "category": name, "score": 0.9}
        | {"bbox": [x1, y1, x2 - x1, y2 - y1]}
        for sample in make_splits(labels, 0)["test"].samples
        for name, (x1, y1, x2, y2), *_ in sample.objects
    ]
    files = [write(tmp_path / f"{n}.json", json.dumps(each)) for n, each in enumerate((exact, []))]
    peers = ("--peer", f"=exact={files[0]}", "--peer", f"blind={files[1]}")
    assert run("compare", *peers, "--data", scenes, "--work-dir", tmp_path / "a") == 0
    assert rows_of(tmp_path / "a/table3.csv")["'=exact"]["mAP50-95"] == "1.0"
    assert rows_of(tmp_path / "a/gains.csv")["blind"]["mAP50 verdict"] == "too few images to say"

    data = coco(coco(tmp_path / "coco"), "val", ids=(5, 6))
    one = [{"image_id": 0, "category_id": 5, "bbox": [100, 10, 60, 80], "score": 1}]
    peer = write(tmp_path / "ids.json", json.dumps(one))
    assert run("compare", "--peer", f"p={peer}", "--data", data, "--work-dir", tmp_path / "b") == 0
    row = rows_of(tmp_path / "b/table2.csv")["p"]
    assert (row["Boeing737 AP50"], row["A220 AP50"]) == ("1.0", "0.0")
    capsys.readouterr()
    assert run("compare", "--peer", peer, "--data", scenes, "--work-dir", tmp_path / "c") == 1
    assert "from 0 or from 1" in only_message(capsys)


@pytest.fixture
def spread(tmp_path, monkeypatch):
    """Twelve unlike test images, and perfect results with ids in alphabetical order."""
    monkeypatch.setattr("sar_aircraft.evaluation.plots.save", lambda *_: None)
    rng, names, scenes, results = np.random.default_rng(0), ("A220", "A330", "Boeing737"), {}, []
    for number in range(12):
        side = 20 + 9 * number
        found = LabelledObject(names[number % 3], (number, 5, number + side, 5 + side))
        scenes[f"s{number}"] = rng.integers(1, 255, (140, 140), np.uint8), [found]
        results.append({"image_id": f"s{number}", "category_id": number % 3, "score": 0.9})
        results[-1]["bbox"] = [number, 5, side, side]
    write(tmp_path / "exact.json", json.dumps(results))
    write(tmp_path / "blind.json", "[]")
    monkeypatch.chdir(tmp_path)
    return "--data", scene_set(tmp_path / "set", scenes, test=scenes), "--work-dir", tmp_path


def test_the_order_of_a_peer_s_ids_is_checked_shown_and_can_be_given(spread, tmp_path, capsys):
    assert run("compare", "--peer", "exact.json", *spread) == 1
    assert "0=A220 1=A330 2=Boeing737" in only_message(capsys).partition("As ")[2]
    for order in (("A220", "A330", "Boeing737-800"), ("2=Boeing737", "0=A220", "1=A330")):
        assert run("compare", "--peer", "exact.json", "--peer-classes", *order, *spread) == 0
        assert "2=Boeing737" in capsys.readouterr().out
        assert rows_of(tmp_path / "table3.csv")["exact.json"]["mAP50"] == "1.0"


@pytest.mark.parametrize(("seeds", "verdict"), [(1, "too few seeds to say"), (2, "worse")])
def test_a_verdict_takes_two_seeds(seeds, verdict, spread, tmp_path):
    peers = ["--peer", "a=exact.json", "--peer", "b=blind.json"] * seeds
    assert run("compare", *peers, "--peer-classes", "A220", "A330", "Boeing737", *spread) == 0
    assert rows_of(tmp_path / "gains.csv")["b"]["mAP50 verdict"] == verdict


@pytest.fixture
def in_this_process(monkeypatch):
    def run_here(runs, *_):
        for each in runs:
            assert run("train", each.config, "--work-dir", each.folder) == 0
            test = (each.config, each.checkpoint, "--work-dir", each.test_folder, "--no-audit")
            assert run("test", *test) == 0
            yield each, None

    monkeypatch.setattr("sar_aircraft.apis.comparison.workers.run_here", run_here)
    monkeypatch.setattr("sar_aircraft.evaluation.plots.save", lambda *_: None)


def test_folds_keep_copies_together_and_score_each_image_once(spread, tmp_path, in_this_process):
    for name in ("JPEGImages/{}.png", "Annotations/{}.xml"):
        shutil.copy(tmp_path / "set" / name.format("s0"), tmp_path / "set" / name.format("copy"))
    shutil.rmtree(tmp_path / "set/ImageSets")
    peer = ("--peer", "p=exact.json", "--peer-classes", "A220", "A330", "Boeing737")
    flags = ("--folds", 2, "--epochs", 1, "--seeds", 0, "--cfg-options", *TINY[FAST])
    assert run("compare", FAST, *peer, *spread, *flags) == 0
    lines = (tmp_path / "images_by_fold.csv").read_text().splitlines()[1:]
    folds = dict(line.removeprefix("JPEGImages/").split(",") for line in lines)
    assert (len(lines), len(folds), folds["copy.png"]) == (13, 13, folds["s0.png"])
    for fold in "12":
        trained = Checkpoint.read(tmp_path / f"compact/seed0-fold{fold}/best.pth")
        names = {sample.image.name for sample in trained.trained_on(read_labels(tmp_path / "set"))}
        assert names == {name for name, own in folds.items() if own != fold}
    errors, table = (rows_of(tmp_path / f"{name}.csv")["p"] for name in ("errors", "table3"))
    assert (errors["right"], errors["missed"], errors["false"]) == ("12.0", "1.0", "0.0")
    assert float(table["AP small"]) < float(table["AP large"]) == 1
    assert rows_of(tmp_path / "unseen.csv")["p"]["mAP75"] == table["mAP75"]


def test_recognisers_are_compared_by_accuracy(tmp_path, in_this_process):
    data = chip_folders(tmp_path / "chips", {"bar": 30, "post": 30})
    flags = (
        "--epochs",
        1,
        "--seeds",
        0,
        "--work-dir",
        tmp_path,
        "--cfg-options",
        *TINY[RECOGNIZER],
    )
    assert (
        run(
            "compare", RECOGNIZER, "--data", data, *flags, "train_dataloader.dataset.epoch_chips=64"
        )
        == 0
    )
    metrics = json.loads((tmp_path / "parallel/seed0/test/metrics.json").read_text())
    (by_type,), (row,) = (rows_of(tmp_path / f"table{n}.csv").values() for n in (2, 3))
    ours = [float(each) for each in (row["Accuracy"], row["ECE"], by_type["bar"])]
    theirs = [metrics["accuracy"], metrics["ECE"], metrics["by_type"]["bar"]]
    assert ours == pytest.approx(theirs, abs=1e-5)


def test_unequal_budgets_are_refused_and_a_recipe_levels_them(tmp_path):
    names = [FAST, "ablation/2_mfaf.py"]
    with pytest.raises(UserError, match="60 in compact, 400 in 2_mfaf"):
        load_configs(names, Conditions(tmp_path, [0], None, None, None, {}))
    cfg = load_configs(names, Conditions(tmp_path, [0], None, None, FAST, {}))["2_mfaf"]
    assert (cfg.model.neck.fusion.type, cfg.optim_wrapper.optimizer.type) == ("MFAF", "ConvMuon")


def test_a_run_ends_when_the_process_that_started_it_is_gone(tmp_path):
    """`compare` holds a run's standard input open. A kill closes it, as this test does."""
    command = ["-m", "sar_aircraft.cli.supervised", "data", "simulate", tmp_path / "a", "--images"]
    with subprocess.Popen([sys.executable, *command, "99999"], stdin=subprocess.PIPE) as child:
        child.stdin.close()
        assert child.wait(60) != 0
