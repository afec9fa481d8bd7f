import json
import os
import re
import shutil
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

import builders
import pytest
import timm
import torch
from builders import FAST, PAPER, only_message, run, train

from sar_aircraft import Detector
from sar_aircraft.engine.checkpoint import Checkpoint, read_plain
from sar_aircraft.models import TimmBackbone, TimmSSDVGG
from sar_aircraft.models.description import nested_dicts

REPOSITORY = Path(__file__).parents[2]


def metrics_in(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_training_shows_the_time_left(scenes, tmp_path, capsys):
    assert train(FAST, scenes, tmp_path, "default_hooks.logger.interval=2", epochs=2) == 0
    assert re.search(r"Epoch\(train\) +\[2\].* eta: 0:.* loss: ", capsys.readouterr().out)


def test_training_learns_and_testing_reports(learnt, capsys):
    assert run("test", learnt / "config.py", learnt / "best.pth") == 0
    metrics = metrics_in(results := learnt / "test")
    assert (metrics["split"], metrics["images"]) == ("test", 10)
    assert metrics["AP50"]["$plane^$"] == metrics["mAP50"] > 0.7
    assert metrics["threshold"] == Checkpoint.read(learnt / "best.pth").metadata.threshold
    printed = capsys.readouterr().out
    assert "Scores on the test split (8:1:1, repeats kept together, seed 0; 10 images)" in printed
    assert f"| {metrics['mAP50']:.3f} | {metrics['mAP75']:.3f} |" in printed
    assert {"pr_curves.png", "confusion.png", "table.md"} <= {
        path.name for path in results.iterdir()
    }
    assert len(list((results / "pictures").iterdir())) == 6

    assert run("test", learnt / "config.py", learnt / "last.pth", "--work-dir", results) == 1
    assert metrics_in(results) == metrics


@pytest.mark.parametrize(
    "name", ["faster_rcnn_r50", "retinanet_r50", "ssd300_vgg16", "yolov3_d53", "yolov5_s"]
)
def test_each_baseline_trains_and_tests_on_other_data(name, tmp_path, capsys):
    config, data = f"baselines/{name}.py", builders.coco(tmp_path / "data")
    options = ["train_dataloader.batch_size=1"]
    options += [] if "ssd" in name else ["model_input.size=64"]
    options += [] if "v5" in name else ["model.backbone.pretrained=False"]
    assert train(config, data, tmp_path, *options) == 0
    assert run("test", config, tmp_path / "best.pth", "--data", data) == 0
    assert list(metrics_in(tmp_path / "test")["AP50"]) == ["A220", "Boeing737"]
    parts = nested_dicts(Checkpoint.read(tmp_path / "best.pth").model)
    assert {part["num_classes"] for part in parts if "num_classes" in part} == {2}
    capsys.readouterr()
    assert run("info", tmp_path / "best.pth", "--json") == 0
    assert json.loads(capsys.readouterr().out)["classes"] == ["A220", "Boeing737"]
    if "v5" not in name and "ssd" not in name:  # Other tests export those two.
        detector = Detector.load(tmp_path / "best.pth")
        assert (detector.backend.name == "openvino") == (
            "retina" in name
        ) or torch.cuda.is_available()
        found = detector.detect(data / "train2017/a.jpg", min_score=0)
        assert ((found.boxes >= 0) & (found.boxes <= (200, 100) * 2)).all()
    for checkpoint in tmp_path.glob("*.pth"):
        checkpoint.unlink()  # Hundreds of megabytes.


def test_imagenet_weights_are_asked_for_by_name_and_only_to_start_training(monkeypatch):
    create, asked = timm.create_model, {}

    def offline(name, pretrained=False, **options):
        model = create(name, **options)
        if pretrained:
            asked[name] = model
        return model

    monkeypatch.setattr(timm, "create_model", offline)
    resnet, vgg = TimmBackbone("resnet18.a1_in1k", (4,)), TimmSSDVGG("vgg16.tv_in1k", depth=16)
    assert not asked
    resnet.init_weights()
    vgg.init_weights()
    assert torch.equal(resnet.body.conv1.weight, asked["resnet18.a1_in1k"].conv1.weight)
    assert torch.equal(vgg.features[28].weight, asked["vgg16.tv_in1k"].features[28].weight)


def test_anchors_come_from_the_data_and_mixed_precision_runs(tmp_path):
    data = builders.gaofen(tmp_path / "data")
    builders.write(data / "ImageSets/Main/train.txt", "b\nc")
    builders.write(data / "ImageSets/Main/val.txt", "a")
    assert train(PAPER, data, tmp_path, flags=["--amp"]) == 0
    anchors = Checkpoint.read(tmp_path / "best.pth").model["bbox_head"]["prior_generator"][
        "base_sizes"
    ]
    assert anchors == [[[12.8, 9.6]] * 3] * 3  # 40 x 30 px, in 200 px resized to 64.


@pytest.mark.parametrize(
    ("options", "says"),
    [
        (["optim_wrapper.optimizer.lr=1e30"], "diverged in epoch 1"),
        (["max_epochs=3"], "no such key"),
        (["model_input.sise=3"], "no such key"),
        (["model.backbone.colour=red"], "cannot be built"),
        (["optim_wrapper.optimizer.rate=1"], "cannot be built"),
        (["default_hooks.checkpoint.every=1"], "cannot be built"),
        (["train_cfg.max_epochs=0"], "expected a positive number"),
        (["model_input.size=320"], "either size"),
    ],
)
def test_a_mistake_gets_one_message(options, says, scenes, tmp_path, capsys):
    assert train(FAST, scenes, tmp_path, *options) == 1
    assert says in only_message(capsys)
    assert not list(tmp_path.glob("*.pth"))


def test_a_damaged_image_in_a_worker_gets_one_message(scenes, tmp_path, capsys):
    for image in shutil.copytree(scenes, data := tmp_path / "data").rglob("*.png"):
        image.write_bytes(image.read_bytes()[:2000])
    assert train(PAPER, data, tmp_path, "train_dataloader.num_workers=1") == 1
    assert "cut short" in only_message(capsys)


def test_results_never_replace_labels(learnt, tmp_path, capsys):
    truth = builders.write(tmp_path / "truth.json", '{"images": []}')
    command = ("test", learnt / "config.py", learnt / "best.pth", "--no-audit", "--out", truth)
    assert run(*command, "--work-dir", tmp_path / "a") == 1
    assert "--overwrite" in only_message(capsys)
    assert truth.read_text() == '{"images": []}'
    assert run(*command, "--work-dir", tmp_path / "a", "--overwrite") == 0
    assert json.loads(truth.read_text())[0]["category"] == "$plane^$"


def test_withheld_labels_give_results_to_submit_and_no_score(learnt, tmp_path, capsys):
    data = shutil.copytree(learnt / "data", tmp_path / "set/train")
    builders.write(data.parent / "test/.keep", "")
    shutil.move(first := min(data.rglob("*.png")), data.parent / "test")
    next(data.rglob(f"{first.stem}.xml")).unlink()
    flags = ("--data", data.parent, "--work-dir", tmp_path / "out")
    assert run("test", learnt / "config.py", learnt / "best.pth", *flags) == 0
    assert re.search("0 labelled objects.*withheld.*--split val", capsys.readouterr().out)
    assert json.loads((tmp_path / "out/detections.json").read_text())
    assert not (tmp_path / "out/metrics.json").exists()


def test_a_large_image_is_scored_in_tiles_to_the_same_result(learnt, tmp_path, monkeypatch):
    command = ("test", learnt / "config.py", learnt / "best.pth", "--no-audit", "--work-dir")
    assert run(*command, tmp_path / "whole") == 0
    monkeypatch.setattr("sar_aircraft.datasets.whole_images._MOST_IMAGE_PIXELS", 1)
    monkeypatch.setattr("sar_aircraft.datasets.transforms.pipeline.LoadScene.transform", None)
    assert run(*command, tmp_path / "tiled") == 0
    whole, tiled = (metrics_in(tmp_path / name)["mAP50-95"] for name in ("whole", "tiled"))
    assert tiled == pytest.approx(whole, abs=0.001)


def test_a_set_with_no_objects_is_refused(tmp_path, capsys):
    for label in builders.yolo(tmp_path).rglob("*.txt"):
        label.write_text("")
    assert train(FAST, tmp_path, tmp_path / "run") == 1
    assert "no labelled object" in only_message(capsys)


def test_info_reads_a_config_outside_the_checkout(tmp_path, capsys):
    config = builders.write(tmp_path / "mine.py", "_base_ = 'sar_aircraft::baselines/yolov5_s.py'")
    assert run("info", config, "--json") == 0
    info = json.loads(capsys.readouterr().out)
    assert (round(info["parameters"] / 1e6, 1), round(info["gflops"])) == (7.0, 16)
    assert len(info["classes"]) == 7


def test_two_cpu_processes_share_the_work(scenes, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    config, *flags = builders.train_arguments(
        PAPER, scenes, tmp_path, "train_dataloader.batch_size=2"
    )
    environment = os.environ | {
        "PYTHON": sys.executable,
        "PORT": str(port),
        "CUDA_VISIBLE_DEVICES": "",
    }
    command = [REPOSITORY / "tools/dist_train.sh", config, "2", *flags]
    subprocess.run(command, env=environment, check=True, timeout=300)
    assert read_plain(tmp_path / "last.pth")["meta"]["iter"] == 2  # 8 images, 2 x 2 a step.


def test_a_wheel_trains_from_a_config_outside_the_checkout(scenes, tmp_path):
    source = tmp_path / "source"
    skipped = shutil.ignore_patterns(
        ".*", "work_dirs", "build", "*.egg-info", "__pycache__", "data"
    )
    shutil.copytree(REPOSITORY, source, ignore=skipped)
    build = [
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "--no-deps",
        "--no-build-isolation",
        "-q",
        source,
    ]
    subprocess.run(build, cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    builders.write(tmp_path / "mine.py", f"_base_ = 'sar_aircraft::{FAST}'")
    _, *flags = builders.train_arguments(FAST, scenes, tmp_path / "run")
    program = "import sys, sar_aircraft.cli as cli; print(cli.__file__); sys.exit(cli.main())"
    done = subprocess.run(
        [sys.executable, "-c", program, "train", "mine.py", *flags],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        check=True,
        capture_output=True,
        text=True,
    )
    assert done.stdout.startswith(str(tmp_path / "site"))
    assert (tmp_path / "run/best.pth").exists()
