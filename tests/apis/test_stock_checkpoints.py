"""Weights from elsewhere: a checkpoint that mmdet or mmyolo wrote, and a partial fit."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from builders import FAST, PAPER, only_message, run, scene_set, train, write
from mmdet.apis import inference_detector, init_detector
from mmengine import Config
from mmengine.logging import MessageHub

from sar_aircraft import Detector
from sar_aircraft.apis import load_config
from sar_aircraft.engine.checkpoint import read_plain
from sar_aircraft.errors import UserError
from sar_aircraft.labels.label_set import LabelledObject
from sar_aircraft.models.description import build_model

LOADER = """
test_dataloader = dict(batch_size=1, dataset=dict(batch_shapes_cfg=None, pipeline=[
    dict(type="LoadImageFromFile"), dict(type="mmdet.Resize", scale=(64, 64), keep_ratio=True),
    {more}dict(type="mmdet.PackDetInputs")]))
"""
YOLO = """_base_ = "mmyolo::yolov5/yolov5_n-v61_syncbn_fast_8xb16-300e_coco.py"
model = dict(bbox_head=dict(head_module=dict(num_classes=2)), test_cfg=dict(multi_label=False))
"""
# As in Caffe's models, its network takes BGR.
RETINA = """_base_ = "mmdet::retinanet/retinanet_r18_fpn_1x_coco.py"
model = dict(
    data_preprocessor=dict(bgr_to_rgb=False),
    backbone=dict(init_cfg=None, base_channels=4, stem_channels=4),
    neck=dict(in_channels=[4, 8, 16, 32], out_channels=8),
    bbox_head=dict(num_classes=2, in_channels=8, feat_channels=8, stacked_convs=1))
"""
PIXELS = cv2.resize(np.random.default_rng(0).integers(1, 255, (8, 8, 3), np.uint8), (64, 64))


def stock_run(folder, text, more=""):
    """A config, weights as mmengine saves them, and the model as mmdet's own tools build it."""
    loader = LOADER.format(more=more)
    loader = loader if text is YOLO else loader.replace("batch_shapes_cfg=None, ", "")
    config = write(folder / "mine.py", text + loader)
    torch.manual_seed(0)
    model = init_detector(Config.fromfile(config), device="cpu")
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    (hub := MessageHub("stock")).update_scalar("train/loss", 0.5)
    meta = {"dataset_meta": {"classes": ("ship", "buoy")}, "cfg": "raise SystemExit"}
    content = {"meta": meta, "state_dict": model.state_dict(), "message_hub": hub.state_dict()}
    torch.save(content, folder / "epoch_1.pth")
    return config, folder / "epoch_1.pth", model


@pytest.mark.parametrize("text", [YOLO, RETINA], ids=["mmyolo", "mmdet"])
def test_test_and_detect_give_the_boxes_of_mmdets_own_inference(text, tmp_path, capsys):
    config, weights, model = stock_run(tmp_path, text)
    labelled = (PIXELS[..., 0], [LabelledObject("ship", (8, 8, 40, 40))])
    data = scene_set(tmp_path / "set", {"a": labelled, "b": labelled})
    cv2.imwrite(image := data / "JPEGImages/a.png", PIXELS)
    expected = inference_detector(model, str(image)).pred_instances[:3]

    assert run("test", config, weights, "--data", data, "--no-audit") == 0
    assert "2 images" in capsys.readouterr().out
    records = json.loads((tmp_path / "test/detections.json").read_text())
    tested = [(r["bbox"], r["score"], r["category"]) for r in records if "a.png" in r["file_name"]]
    for box, score, label in zip(expected.bboxes, expected.scores, expected.labels, strict=True):
        wanted = pytest.approx([*box[:2].tolist(), *(box[2:] - box[:2]).tolist()], abs=0.02)
        assert (wanted, pytest.approx(score.item(), abs=2e-5), ("ship", "buoy")[label]) in tested
    found = Detector.load(weights, "torch", config).detect(image, min_score=0.01)
    assert found.scores[0] == pytest.approx(expected.scores[0].item(), abs=2e-5)


def test_a_stock_checkpoint_needs_a_config_that_detect_can_obey(tmp_path):
    config, weights, _ = stock_run(tmp_path, RETINA, "dict(type='mmdet.Equalize'), ")
    with pytest.raises(UserError, match="give its config with --config"):
        Detector.load(weights, "torch")
    with pytest.raises(UserError, match="must go through Equalize"):
        Detector.load(weights, "torch", config)
    with pytest.raises(UserError, match="config that it was trained with"):
        Detector.load(weights, "torch", FAST)
    torch.save({"state_dict": {}, "meta": {"made": Path.home}}, weights)
    with pytest.raises(UserError, match="never loaded"):
        Detector.load(weights, "torch", config)


def test_the_improved_model_takes_what_fits_of_yolov5_and_says_so(scenes, tmp_path, capsys):
    plain = build_model(load_config(write(tmp_path / "plain.py", YOLO)).model, "")
    torch.save({"state_dict": plain.state_dict()}, weights := tmp_path / "yolov5.pth")
    still = "optim_wrapper.optimizer.lr=0", "val_dataloader=None"
    assert train(PAPER, scenes, tmp_path / "run", *still, flags=["--from", weights]) == 0
    assert "of the weights (backbone " in next(tmp_path.glob("run/*/*.log")).read_text()
    key = "backbone.stage2.1.main_conv.conv.weight"
    trained = read_plain(tmp_path / "run/best.pth")["state_dict"]
    torch.testing.assert_close(trained[key], plain.state_dict()[key])
    capsys.readouterr()
    assert train(FAST, scenes, tmp_path / "other", flags=["--from", weights]) == 1
    assert "fits none" in only_message(capsys)
