import json
import shutil

import numpy as np
import pytest
import torch
from builders import (
    FAST,
    PAPER,
    RECOGNIZER,
    ROTATED,
    TINY,
    only_message,
    run,
    scene_set,
    ship_scene,
    train,
)
from mmengine.registry import DATASETS

from sar_aircraft import cli
from sar_aircraft.apis import load_config, prepare_config
from sar_aircraft.apis.data_sets import read_data_sets, set_names, set_roots
from sar_aircraft.datasets.simulator import write_simulated_set
from sar_aircraft.datasets.whole_images import WholeImages
from sar_aircraft.engine.checkpoint import OFFSET_KEY, Checkpoint, read_plain
from sar_aircraft.errors import UserError
from sar_aircraft.evaluation.scores import Matches, best_threshold
from sar_aircraft.imagery.scene_ref import SceneRef
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.labels.label_set import GroundTruth
from sar_aircraft.models.description import build_model
from sar_aircraft.structures.boxes import Detections


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    """A set three times as large as `scenes`, with the same file names and one more class."""
    folder = tmp_path_factory.mktemp("other") / "big"
    write_simulated_set(folder, images=30, size=128, seed=5)
    for path in folder.rglob("*.xml"):
        path.write_text(path.read_text().replace("A220", "glider"))
    return folder


@pytest.fixture(scope="module")
def trained(scenes, other, tmp_path_factory):
    folder = tmp_path_factory.mktemp("both")
    low = "model.test_cfg.score_thr=0.01"
    assert train(FAST, scenes, folder, low, flags=["--data", other]) == 0
    content = read_plain(folder / "best.pth")
    content["state_dict"][OFFSET_KEY] = torch.tensor([0.25, 0.0, -0.125, 0.375])
    torch.save(content, folder / "offsets.pth")
    return folder


@pytest.mark.parametrize(
    ("words", "data"),
    [
        ("c.py m.pth --data A", "A"),
        ("c.py ship --data A ship --split val", "A ship"),
        ("c.py m.pth --data A B --data C", "A B C"),
    ],
)
def test_data_takes_several_sets_and_leaves_the_config_and_the_model(words, data, monkeypatch):
    parsed = []
    monkeypatch.setattr(cli.test, "run", parsed.append)
    assert run("test", *words.split()) == 0
    assert [*map(str, parsed[0].data)] == data.split()
    assert (parsed[0].config, parsed[0].checkpoint) in (("c.py", "ship"), ("c.py", "m.pth"))


def test_compare_tells_configs_from_sets(monkeypatch):
    parsed = []
    monkeypatch.setattr(cli.compare, "run", parsed.append)
    assert run("compare", "one.py", "two.py", "--data", "A", "B") == 0
    assert ([*map(str, parsed[0].data)], parsed[0].configs) == (["A", "B"], ["one.py", "two.py"])


def test_each_set_has_the_splits_that_it_would_have_alone(scenes, other):
    both = prepare_config(FAST, [scenes, other])
    alone = [prepare_config(FAST, root) for root in (scenes, other)]
    for entry, cfg in zip(both.train_dataloader.dataset.images, alone, strict=True):
        assert entry.held_out == cfg.train_dataloader.dataset.images.held_out
    assert set(both.data.classes) == {*alone[0].data.classes, *alone[1].data.classes}
    assert (both.model.bbox_head.sets, "sets" in alone[0].model.bbox_head) == (2, False)


@pytest.mark.parametrize(("metres", "kept"), [([1, 3], None), ([1, None], None), ([1, 1.1], 1.05)])
def test_a_model_has_a_resolution_only_if_its_sets_agree(scenes, other, metres, kept):
    cfg = load_config(FAST, {"data.resolution": metres})
    assert prepare_config(cfg, [scenes, other]).coverage.resolution == kept


@pytest.mark.parametrize("config", [PAPER, "stock/fcos_r50.py"])
def test_whole_images_are_balanced_and_read_with_their_own_options(scenes, other, config):
    cfg = load_config(config, {"data.pixel_values": (kinds := ["amplitude", "power"])})
    entry = prepare_config(cfg, [scenes, other]).train_dataloader.dataset
    load = [entry.pipeline[0] | {"resize": False}]
    dataset = DATASETS.build({**entry, "pipeline": load, "plain_pipeline": (), "cache": False})
    positions = [item["set_position"] for item in dataset.data_list]
    assert np.mean(positions) == pytest.approx(0.5, abs=0.05)
    for images, index in zip(dataset.sets, (0, len(dataset) - 1), strict=True):
        item = dataset[index]
        expected = images.model_input.load(SceneRef(item["img_path"], kinds[item["set_position"]]))
        assert np.array_equal(item["img"], expected)
    assert [images.samples[0].values for images in dataset.sets] == kinds


def test_options_follow_their_set_and_doubtful_ones_are_refused(scenes, other):
    cfg = load_config(FAST, {"data.root": [str(scenes), str(other)], "data.bands": [[1], None]})
    assert [each.labels.samples[0].bands for each in read_data_sets(cfg)] == [[1], None]
    set_roots(cfg, scenes)
    assert [each.labels.samples[0].bands for each in read_data_sets(cfg)] == [[1]]
    for options, says in (
        ({"data.bands": ["VV", "VH"]}, "could mean"),
        ({"data.pixel_values": ["db"]}, "values for 1 data sets"),
        ({"data.label_offset": [1, 2, 3]}, "dx,dy"),
    ):
        with pytest.raises(UserError, match=says):
            prepare_config(load_config(FAST, options), [scenes, other])
    for config, data, says in (
        (FAST, [scenes, scenes / ".." / scenes.name], "twice"),
        (RECOGNIZER, [scenes, other], "one data set"),
        (ROTATED, [scenes, other], "upright boxes only"),
    ):
        with pytest.raises(UserError, match=says):
            prepare_config(config, data)
    assert set_names(["/a/x/data.yaml", "/a/y/data.yaml"]) == ["x-data.yaml", "y-data.yaml"]


def test_the_threshold_has_the_best_mean_f1():
    rng, sets = np.random.default_rng(0), []
    for count, usual in ((200, 0.8), (10, 0.3)):
        boxes = 20 * np.arange(2.0 * count)[:, None] + (0, 0, 10, 10)
        scores = np.concatenate([rng.normal(usual, 0.1, count), rng.uniform(0, usual, count)])
        truth = GroundTruth(boxes[:count], np.zeros(count, int), np.zeros(count, bool))
        found = Detections(boxes, scores, np.zeros(2 * count, int))
        sets.append(Matches.of([truth], [found], ["x"]))

    def mean_f1(threshold):
        scores = [each.scores(threshold) for each in sets]
        return np.mean(
            [2 * s.precision * s.recall / max(s.precision + s.recall, 1e-9) for s in scores]
        )

    best = max(map(mean_f1, np.concatenate([each.found.scores for each in sets])))
    assert mean_f1(best_threshold(sets)) == pytest.approx(best)
    assert mean_f1(best_threshold(sets[:1])) < best - 0.1


def test_a_set_is_known_by_its_images_wherever_it_lies(trained, other, tmp_path):
    checkpoint = Checkpoint.read(trained / "offsets.pth")
    checkpoint.load_weights(network := build_model(checkpoint.model, ""))
    expected = network.bbox_head.offset_of(1) / checkpoint.model_input.scale
    moved = shutil.copytree(other, tmp_path / "moved")
    assert checkpoint.label_offset(read_labels(moved)) == pytest.approx(expected)
    write_simulated_set(tmp_path / "new", images=3, size=128, seed=9)
    assert not checkpoint.label_offset(read_labels(tmp_path / "new")).any()


@pytest.mark.parametrize("in_tiles", [False, True])
def test_each_set_is_scored_alone_and_with_its_own_offset(
    in_tiles, trained, scenes, other, tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(WholeImages, "_is_large", lambda *_: in_tiles)
    monkeypatch.setattr("sar_aircraft.evaluation.plots.save", lambda *_: None)
    test = ("test", trained / "config.py", trained / "offsets.pth", "--work-dir")
    assert run(*test, tmp_path / "both") == 0
    assert "label offset learnt for this set" in capsys.readouterr().out
    metrics = json.loads((tmp_path / "both/metrics.json").read_text())
    assert list(metrics["sets"]) == [scenes.name, "big"]
    assert metrics["R"] == pytest.approx(np.mean([each["R"] for each in metrics["sets"].values()]))
    none = ("--cfg-options", "data.label_offset=[0,0]")
    assert run(*test, tmp_path / "true", "--data", other, "--no-audit", *none) == 0
    moved, true = (
        np.array([each["bbox"] for each in json.loads((folder / "detections.json").read_text())])
        for folder in (tmp_path / "both/big", tmp_path / "true")
    )
    offset = np.array([-1, 3]) / Checkpoint.read(trained / "best.pth").model_input.scale
    assert metrics["sets"]["big"]["label_offset"] == pytest.approx(offset)
    inside = (true[:, :2].min(1) > 8) & ((true[:, :2] + true[:, 2:]).max(1) < 120)
    assert inside.any()
    assert np.allclose((moved - true)[inside], [*offset, 0, 0], atol=1e-3)
    assert "val on big" in next(trained.glob("*/*.log")).read_text()


def test_a_test_image_that_another_set_trains_on_is_seen(trained, other, tmp_path):
    checkpoint = Checkpoint.read(trained / "best.pth")
    taught = checkpoint.splits_of(read_labels(other))["train"].samples[0]
    write_simulated_set(third := tmp_path / "third", images=10, size=128, seed=7)
    scored = checkpoint.splits_of(read_labels(third))["test"].samples[0]
    shutil.copy(taught.image, scored.image)
    labels = next(third.rglob(f"{scored.image.stem}.xml"))
    text = next(other.rglob(f"{taught.image.stem}.xml")).read_text()
    labels.write_text(text.replace(taught.image.stem, scored.image.stem))
    lists = third / "ImageSets/Main"
    lists.mkdir(parents=True, exist_ok=True)
    rest = {s.image.stem for s in read_labels(third).samples} - {scored.image.stem}
    (lists / "train.txt").write_text("\n".join(rest))
    (lists / "test.txt").write_text(scored.image.stem)
    arguments = ("--data", third, "--work-dir", tmp_path / "out")
    assert run("test", trained / "config.py", trained / "best.pth", *arguments) == 0
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert sum(metrics["seen"]["objects"].values()) == len(taught.objects) > 0


def test_a_run_resumes_only_with_its_sets_in_order(trained, scenes, other, tmp_path, capsys):
    resume = ("--resume", trained / "last.pth")
    assert train(FAST, other, tmp_path, epochs=2, flags=["--data", scenes, *resume]) == 1
    assert "in that order" in only_message(capsys)
    assert train(FAST, scenes, tmp_path, epochs=2, flags=["--data", other, *resume]) == 0
    assert Checkpoint.read(tmp_path / "last.pth").sets == Checkpoint.read(trained / "last.pth").sets


def test_fine_tuning_keeps_the_offset_and_the_splits_of_a_known_set(trained, other, tmp_path):
    still = ("optim_wrapper.optimizer.lr=0", "data.split_seed=3")
    assert train(FAST, other, tmp_path, *still, flags=["--from", trained / "offsets.pth"]) == 0
    tuned = Checkpoint.read(tmp_path / "best.pth")
    assert tuned.content["state_dict"][OFFSET_KEY].tolist() == pytest.approx([-0.125, 0.375])
    assert tuned.sets == Checkpoint.read(trained / "best.pth").sets[1:]


def test_a_rotated_model_learns_and_scores_upright_labels_by_envelopes(tmp_path, capsys):
    rng, roots = np.random.default_rng(0), []
    for name in ("turned", "upright"):
        scenes = {f"s{number}": ship_scene(rng) for number in range(5)}
        for _, objects in scenes.values() if name == "upright" else ():
            objects[:] = [each._replace(outline=()) for each in objects]
        roots.append(scene_set(tmp_path / name, scenes))
    low = "model.test_cfg.score_thr=0.01"
    assert train(ROTATED, roots[1], tmp_path, low, flags=["--data", roots[0]]) == 0
    assert run("test", tmp_path / "config.py", tmp_path / "best.pth", "--data", roots[1]) == 0
    assert "envelopes of the rotated boxes are scored" in capsys.readouterr().out
    assert not json.loads((tmp_path / "test/metrics.json").read_text())["rotated"]
    found = json.loads((tmp_path / "test/detections.json").read_text())
    assert found
    assert not any("rbox" in each for each in found)


def test_compare_gives_each_set_a_row(trained, scenes, other, tmp_path, monkeypatch):
    from sar_aircraft.apis.comparison import workers

    def in_this_process(runs, *_):
        for each in runs:
            assert run("train", each.config, "--work-dir", each.folder) == 0
            test = (each.config, each.checkpoint, "--work-dir", each.test_folder, "--no-audit")
            assert run("test", *test) == 0
            yield each, None

    monkeypatch.setattr(workers, "run_here", in_this_process)
    monkeypatch.setattr("sar_aircraft.evaluation.plots.save", lambda *_: None)
    flags = ("--epochs", 1, "--seeds", 0, "--work-dir", tmp_path, "--cfg-options", *TINY[FAST])
    assert run("compare", FAST, "--data", scenes, other, *flags) == 0
    rows = [line.split(",")[:2] for line in (tmp_path / "sets.csv").read_text().splitlines()]
    assert rows[1:] == [["compact", name] for name in (scenes.name, "big", "mean")]
    assert (tmp_path / "sets/big/table3.md").exists()
