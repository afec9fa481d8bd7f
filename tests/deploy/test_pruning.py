import copy
import json
from unittest import mock

import numpy as np
import pytest
import torch
from builders import FAST, only_message, run, ship_scene, train
from torch import nn
from torch.nn.functional import unfold

from sar_aircraft import Detector
from sar_aircraft.apis import load_config, prepare_config
from sar_aircraft.deploy.pruning import run as pruning
from sar_aircraft.deploy.pruning.channels import Pruner, kept_width, losses_after
from sar_aircraft.deploy.pruning.dependency_groups import head_outputs
from sar_aircraft.deploy.pruning.reconstruction import _patches
from sar_aircraft.engine.checkpoint import Checkpoint, checkpoint_meta, read_plain, write_plain
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.metadata import Coverage, ModelMetadata
from sar_aircraft.models.dense import DenseDetector
from sar_aircraft.models.description import blank_sample, build_model, nested_dicts

IMPROVED, SSD = "fast/improved_yolov5_n.py", "fast/ssd300_vgg16.py"


def network(config):
    torch.manual_seed(0)
    description = load_config(config).model.to_dict()
    model = build_model(description, config)
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(layer.weight)
    if config == SSD:
        nn.init.uniform_(model.neck.l2_norm.weight, 1, 2)
    channels = len(model.data_preprocessor.mean)
    images = torch.rand(*((1, channels, 300, 300) if config == SSD else (8, channels, 64, 96)))
    return description, model.eval(), images


@torch.no_grad()
def outputs(model, images):
    flat, _ = torch.utils._pytree.tree_flatten(head_outputs(model, images))
    return torch.cat([each.flatten() for each in flat])


@pytest.mark.parametrize(
    ("config", "scope"),
    [(IMPROVED, "all"), (IMPROVED, "backbone"), (SSD, "backbone"), ("rotated/compact.py", "all")],
)
def test_removing_channels_equals_silencing_them_in_the_whole_network(config, scope):
    description, model, images = network(config)
    pruned = Pruner(model, images, scope).pruned(0.5, refit=False)
    silenced = copy.deepcopy(model).requires_grad_(False)
    for name, (inputs, lost) in pruned.removed.items():
        layer = silenced.get_submodule(name)
        for values in layer.parameters():
            values[lost] = 0
        if inputs:
            layer.weight[:, inputs] = 0
    expected = outputs(silenced, images)
    assert (outputs(pruned.model, images) - expected).abs().max() < 1e-3 * expected.std()

    narrowed = {name for name, (_, lost) in pruned.removed.items() if lost}
    in_neck = {name for name in narrowed if name.startswith("neck") and "l2_norm" not in name}
    assert bool(in_neck) == (scope == "all")
    parts = (model, pruned.model) if scope == "all" else (model.backbone, pruned.model.backbone)
    before, after = (sum(p.numel() for p in part.parameters()) for part in parts)
    assert after / before == pytest.approx(0.25, abs=0.06)

    rebuilt = build_model(description | {"pruned": losses_after({}, pruned.removed)}, config)
    rebuilt.load_state_dict(pruned.model.state_dict())
    assert torch.equal(outputs(rebuilt.eval(), images), outputs(pruned.model, images))


@pytest.mark.parametrize("options", [{"stride": 2, "padding": 1}, {"dilation": 3, "padding": 3}])
def test_patches_are_those_of_unfold(options):
    values = torch.rand(2, 4, 9, 12)
    expected = unfold(values, 3, **options).transpose(1, 2).flatten(0, 1)
    places = torch.randperm(len(expected))
    assert torch.equal(_patches(nn.Conv2d(4, 5, 3, **options), values, places), expected[places])


def test_reconstruction_brings_the_outputs_back_on_images_it_did_not_see():
    checkpoint, rng = Checkpoint.read("ship"), np.random.default_rng(0)
    checkpoint.load_weights(model := build_model(checkpoint.model, "ship"))
    scenes = (ship_scene(rng)[0] for _ in range(40))
    pixels = torch.from_numpy(np.array([*map(checkpoint.model_input.load, scenes)]))
    images, unseen = (pixels[:, None] / 64).split([32, 8])
    pruner, expected = Pruner(model, images, "all"), outputs(model, unseen)
    cut, refitted = (
        (outputs(pruner.pruned(0.3, refit=refit).model, unseen) - expected).square().mean()
        for refit in (False, True)
    )
    assert refitted < cut / 4


def test_kept_widths_are_whole_blocks_near_the_rate():
    assert [kept_width(width, 0.3) for width in (4, 16, 32, 64, 512)] == [3, 12, 24, 48, 360]
    assert kept_width(38, 0.01) == 38


@pytest.mark.parametrize("config", [SSD, "fast/retinanet_r50.py"])
def test_the_exported_form_of_an_anchor_head_gives_mmdets_boxes(config):
    description = load_config(config).model.to_dict()
    for part in nested_dicts(description["test_cfg"]):
        part.update(score_thr=0, iou_threshold=0.5) if "type" not in part else None
    torch.manual_seed(0)
    model = build_model(description, config).eval().requires_grad_(False)
    model.data_preprocessor._channel_conversion = False
    if config == SSD:
        model.neck.l2_norm.weight.fill_(20)
    image = torch.randint(0, 255, (1, 320, 352, 3), dtype=torch.uint8)
    batch = {"inputs": [image[0].movedim(2, 0)], "data_samples": [blank_sample(320, 352)]}
    expected = model.test_step(batch)[0].pred_instances[:20]
    scores, boxes = (each[0] for each in DenseDetector(model)(image))
    inside = boxes.clamp(min=0).minimum(torch.tensor([352, 320, 352, 320]))
    for box, score, label in zip(expected.bboxes, expected.scores, expected.labels, strict=True):
        same = (inside - box).abs().amax(1) < 0.01
        assert (scores[same, label] - score).abs().min() < 1e-5


def test_ssd_with_fitted_anchors_takes_a_small_image(scenes):
    description = prepare_config(SSD, scenes).model
    with torch.device("meta"):
        model = build_model(description, SSD).eval().to("meta")
        scores, _ = DenseDetector(model)(torch.zeros(1, 160, 160, 3, dtype=torch.uint8))
    assert scores.shape[1] == 8732  # The SSD paper's number of boxes at 300 px.


def prune(learnt, folder, *flags, model=None):
    model = model or learnt / "best.pth"
    return run("prune", learnt / "config.py", model, "--work-dir", folder, *flags)


def test_a_pruned_model_tests_exports_detects_trains_and_prunes_again(learnt, scenes, tmp_path):
    views = ("--cfg-options", "train_dataloader.dataset.epoch_views=1500")
    assert prune(learnt, tmp_path, "--rate", 0.25, *views) == 0
    pruned = tmp_path / "best.pth"
    assert run("test", learnt / "config.py", pruned, "--no-audit") == 0
    assert json.loads((tmp_path / "test/metrics.json").read_text())["mAP50"] > 0.5

    image = next((learnt / "data").rglob("*.png"))
    exported, direct = (Detector.load(pruned, on).detect(image) for on in ("openvino", "torch"))
    assert len(direct)
    np.testing.assert_allclose(exported.boxes, direct.boxes, atol=0.1)

    def widths(path):
        weights = Checkpoint.read(path).content["state_dict"]
        return [len(weights[f"backbone.stages.{stage}.0.conv.weight"]) for stage in (0, 3)]

    assert (widths(learnt / "best.pth"), widths(pruned)) == ([8, 16], [6, 12])
    assert train(FAST, scenes, tmp_path / "other_classes", flags=("--from", pruned)) == 0
    assert widths(tmp_path / "other_classes/best.pth") == [6, 12]
    assert prune(learnt, tmp_path / "again", "--rate", 0.5, "--epochs", 0, model=pruned) == 0
    assert widths(tmp_path / "again/reconstructed.pth") == [3, 6]


def test_fine_tuning_holds_out_what_the_model_held_out(learnt, tmp_path):
    content = read_plain(learnt / "best.pth")
    split = content["meta"]["sets"][0]["split"]
    split["val"], split["test"] = split["test"], split["val"]
    write_plain(content, model := tmp_path / "other_split.pth")
    views = ("--cfg-options", "train_dataloader.dataset.epoch_views=60")
    assert prune(learnt, tmp_path, "--rate", 0.25, *views, model=model) == 0
    assert Checkpoint.read(tmp_path / "best.pth").split == split


def test_a_killed_pruning_goes_on_with_the_same_command(learnt, tmp_path, monkeypatch, capsys):
    flags = (
        "--rate",
        0.25,
        "--epochs",
        1,
        "--cfg-options",
        "train_dataloader.dataset.epoch_views=60",
    )
    with monkeypatch.context() as patch:
        patch.setattr(pruning, "train", mock.Mock(side_effect=KeyboardInterrupt))
        assert prune(learnt, tmp_path, *flags) == 130
    before = (tmp_path / "reconstructed.pth").stat().st_mtime_ns
    assert prune(learnt, tmp_path, "--rate", 0.5) == 1
    assert prune(learnt, tmp_path, *flags) == 0
    assert (tmp_path / "reconstructed.pth").stat().st_mtime_ns == before
    assert "Fine-tuned" in (tmp_path / "pruning.md").read_text()


def test_latency_takes_the_lowest_rate_that_meets_it(learnt, tmp_path, monkeypatch, capsys):
    # A stand-in for the clock: time follows the first layer's width, which starts at 8.
    monkeypatch.setattr(pruning.TorchBackend, "to_onnx", lambda self: self._dense.stem)
    monkeypatch.setattr(pruning, "OpenVino", lambda stem: stem)
    monkeypatch.setattr(pruning, "ExportedBackend", lambda stem: stem)
    monkeypatch.setattr(pruning, "milliseconds", lambda stem, _: stem.out_channels)
    assert prune(learnt, tmp_path, "--latency", 5, "--epochs", 0) == 0
    assert "Pruning at 0.35," in capsys.readouterr().out
    assert prune(learnt, tmp_path / "never", "--latency", 0.5) == 1
    assert "still takes 1.0 ms" in only_message(capsys)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--rate", 0.97), "would leave none of the 8 channels of backbone.stages.0.0.conv"),
        (("--rate", 30), "such as 0.3"),
        (("--rate", "nan"), "such as 0.3"),
        (("--rate", 0.3, "--epochs", -1), "expected a positive number"),
    ],
)
def test_refusals(learnt, tmp_path, capsys, flags, said):
    assert prune(learnt, tmp_path, *flags) == 1
    assert said in only_message(capsys)
    assert not list(tmp_path.glob("*.pth"))


def test_the_source_run_is_never_written_over(learnt, capsys):
    assert prune(learnt, learnt, "--rate", 0.3) == 1
    assert "already holds" in only_message(capsys)


def test_a_description_cannot_remove_more_than_a_layer_has(learnt, tmp_path, capsys):
    content = read_plain(learnt / "best.pth")
    content["meta"]["model"]["pruned"] = {"backbone.stages.0.0.conv": [0, 10**12]}
    write_plain(content, tmp_path / "odd.pth")
    assert run("info", tmp_path / "odd.pth") == 1
    assert "no channel" in only_message(capsys)


def test_ssd_is_pruned_fine_tuned_and_exported(scenes, tmp_path, monkeypatch):
    description, model, _ = network(SSD)
    description["data_preprocessor"]["bgr_to_rgb"] = False
    sizes = [12.0, 20, 36, 60, 100, 180, 300]  # As training leaves its anchors.
    description["bbox_head"]["anchor_generator"].update(min_sizes=sizes[:-1], max_sizes=sizes[1:])
    classes = read_labels(scenes).classes(load_config(SSD).data.classes)
    coverage, model_input = Coverage(1.0, 128, 60.0, None), ModelInput(3, scale=1.0)
    meta = checkpoint_meta(ModelMetadata(classes, model_input, coverage, 0.3), description, 0, [])
    write_plain({"meta": meta, "state_dict": model.state_dict()}, whole := tmp_path / "ssd.pth")
    monkeypatch.setattr(pruning, "_FEWEST_TILES", 1)
    monkeypatch.setattr(pruning, "_CALIBRATION_GFLOPS", 1)
    options = ("train_dataloader.dataset.epoch_views=60", "train_dataloader.batch_size=2")
    flags = ("--rate", 0.8, "--epochs", 1, "--data", scenes, "--work-dir", tmp_path / "run")
    assert run("prune", SSD, whole, *flags, "--cfg-options", *options) == 0
    assert run("export", tmp_path / "run/best.pth", "--out", tmp_path / "ssd.onnx") == 0
    exported, direct = (
        Detector.load(tmp_path / "ssd.onnx"),
        Detector.load(tmp_path / "run/best.pth", "torch"),
    )
    assert exported.metadata.size["parameters"] < 0.1 * sum(p.numel() for p in model.parameters())
    for shape in ((64, 96, 3), (480, 352, 3)):
        tile = np.random.default_rng(0).integers(0, 255, shape, np.uint8)
        found, expected = exported.backend(tile, 0), direct.backend(tile, 0)
        np.testing.assert_allclose(found.scores, expected.scores, atol=0.001)
        np.testing.assert_allclose(found.boxes, expected.boxes, rtol=0.001, atol=0.1)
