import json

import builders
import numpy as np
import pytest
from builders import crop, only_message, replace_in, run, scene_set

from sar_aircraft.datasets.simulator import simulate_scene
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.labels.formats import read_labels


def as_json(capsys, action, root, status=0):
    capsys.readouterr()
    assert run("data", action, root, "--json") == status
    return json.loads(capsys.readouterr().out)


@pytest.fixture
def crops(tmp_path):
    """Three overlapping crops of each of twelve scenes, split by crop as the public sets are."""
    wholes = [simulate_scene(np.random.default_rng(seed), 200, 4) for seed in range(12)]
    scenes = {f"{n}_{x}": crop(w, x, x, 160) for n, w in enumerate(wholes) for x in (0, 20, 40)}
    test = ["0_0", "1_0", "1_20", "1_40"]
    return scene_set(tmp_path / "crops", scenes, train=[*scenes.keys() - test], test=test)


def test_check_counts_plots_and_lists_problems(tmp_path, capsys):
    root = builders.dota(tmp_path / "set")
    summary = as_json(capsys, "check", root)
    assert (summary["images"], summary["boxes"]) == (3, 3)
    assert summary["classes"] == {"A220": 2, "Boeing737": 1}
    assert run("data", "check", root, "--work-dir", tmp_path / "out") == 0
    assert {p.name for p in (tmp_path / "out").iterdir()} == {"box_shapes.png", "contact_sheet.png"}

    replace_in(root / "labelTxt/a.txt", "160", "1x0")
    image = root / "images/b.png"
    image.write_bytes(image.read_bytes()[:-5000])
    problems = as_json(capsys, "check", root, status=1)["problems"]
    assert [(p["file"].rpartition("/")[2], p["line"]) for p in problems] == [
        ("b.png", None),
        ("a.txt", 4),
    ]


def test_pictures_never_land_among_the_set_s_images(tmp_path, monkeypatch, capsys):
    builders.write_image(tmp_path / "A220/1.png")
    monkeypatch.chdir(tmp_path)
    assert run("data", "check", ".") == 0
    assert as_json(capsys, "check", ".")["classes"] == {"A220": 1}


def test_audit_names_the_leak_and_split_ends_it(crops, tmp_path, capsys):
    assert as_json(capsys, "audit", crops)["leaking_images"] == {
        "train": ["JPEGImages/0_20.png", "JPEGImages/0_40.png"],
        "test": ["JPEGImages/0_0.png"],
    }
    assert run("data", "audit", crops, "--work-dir", tmp_path / "out") == 0
    assert "1 of 4 in test" in capsys.readouterr().out
    assert (tmp_path / "out/pairs_overlap.png").exists()

    assert run("data", "split", crops, tmp_path / "new", "--shares", 4, 1, 1, "--link") == 0
    splits = read_labels(tmp_path / "new").splits
    scenes = {name: {s.image.stem.split("_")[0] for s in part} for name, part in splits.items()}
    assert sum(map(len, scenes.values())) == 12
    assert sum(map(len, splits.values())) == 36
    assert as_json(capsys, "audit", tmp_path / "new")["leaking_images"] == {
        name: [] for name in scenes
    }


def test_a_set_that_is_one_scene_cannot_be_split(tmp_path, capsys):
    assert run("data", "split", builders.dota(tmp_path / "set"), tmp_path / "new") == 1
    assert "without a leak" in only_message(capsys)


def test_the_test_scores_seen_and_unseen_objects_apart(learnt, tmp_path, capsys):
    data = tmp_path / "data"
    assert run("data", "convert", learnt / "data", data, "--to", "voc") == 0
    splits = Checkpoint.read(learnt / "best.pth").splits_of(read_labels(data))
    trained, held_out = splits["train"].samples[:5], splits["test"].samples
    lists = {"train": splits["train"].samples[5:], "test": trained + held_out}
    for name, samples in lists.items():
        builders.write(data / f"{name}.txt", "\n".join(s.image.stem for s in samples))
    arguments = (learnt / "config.py", learnt / "best.pth", "--data", data)
    assert run("test", *arguments, "--work-dir", tmp_path / "out") == 0
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    for part, samples in (("seen", trained), ("unseen", held_out)):
        assert metrics[part]["objects"] == {"$plane^$": sum(len(s.objects) for s in samples)}
    assert f"{metrics['unseen']['mAP50']:.3f}" in capsys.readouterr().out
