import subprocess
import sys

import builders
import numpy as np
import pytest
import torch
from builders import PAPER, only_message, run, train

from sar_aircraft import Detector
from sar_aircraft.datasets.simulator import simulate_scene
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.overview import overview_of
from sar_aircraft.inference import backends
from sar_aircraft.inference.torch_model import TorchBackend
from sar_aircraft.models.description import blank_sample, build_stored_model
from sar_aircraft.shipped import find_model
from sar_aircraft.structures.boxes import ious

IMAGE = simulate_scene(np.random.default_rng(5), 288, 5)[0][:160]


@pytest.fixture(scope="module")
def improved(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("improved")
    assert train(PAPER, scenes, folder) == 0
    return folder / "best.pth"


def network_of(path):
    checkpoint = Checkpoint.read(path)
    network = build_stored_model(checkpoint.model, path)
    checkpoint.load_weights(network)
    return network.eval().requires_grad_(False)


def test_our_yolov5_decoding_equals_mmyolos(improved):
    network, tile = network_of(improved), IMAGE[..., None].repeat(3, 2)
    maps = network(torch.from_numpy(tile).permute(2, 0, 1)[None] / 255, mode="tensor")
    metas, options = [blank_sample(160, 288).metainfo], network.bbox_head.test_cfg.copy()
    options.update(score_thr=0, nms_pre=500)
    (theirs,) = network.bbox_head.predict_by_feat(*maps, metas, options, with_nms=False)
    ours = TorchBackend(improved, "cpu")(tile, 0)
    rows = np.column_stack([ours.boxes.clip(0, (288, 160) * 2), 1000 * ours.scores, ours.labels])
    for box, score, label in zip(theirs.bboxes, theirs.scores, theirs.labels, strict=True):
        assert np.abs(rows - [*box, 1000 * score, label]).max(1).min() < 0.01


def test_folding_the_compact_model_changes_nothing(learnt):
    network = network_of(learnt / "best.pth")
    maps = network(torch.from_numpy(IMAGE)[None, None] / 64, mode="tensor")
    scores, boxes = network.bbox_head.decode_maps(*maps)
    folded = TorchBackend(learnt / "best.pth", "cpu")(IMAGE[..., None], 0)
    np.testing.assert_allclose(folded.scores, scores.ravel(), atol=1e-4)
    np.testing.assert_allclose(folded.boxes, boxes[0], rtol=1e-4, atol=0.01)


@pytest.mark.parametrize("family", ["compact", "improved"])
def test_float_exports_match_pytorch_on_input_that_is_not_square(family, learnt, improved):
    path = improved if family == "improved" else learnt / "best.pth"
    reference = Detector.load(path, "torch")
    tile = IMAGE[..., None].repeat(reference.metadata.model_input.channels, 2)
    expected = reference.backend(tile, 0)
    for asked, engine in (("auto", "openvino"), ("onnxruntime", "onnxruntime")):
        detector = Detector.load(path, asked)
        if asked != "auto" or not torch.cuda.is_available():
            assert (detector.backend.name, detector.metadata) == (engine, reference.metadata)
        found = detector.backend(tile, 0)
        np.testing.assert_allclose(found.scores, expected.scores, atol=0.001)
        np.testing.assert_allclose(found.boxes, expected.boxes, rtol=1e-4, atol=0.05)


def test_int8_is_measured_and_a_loss_is_refused(learnt, tmp_path, capsys):
    out = tmp_path / "small.onnx"
    command = ("export", learnt / "best.pth", "--out", out, "--int8", "--data", learnt / "data")
    assert run(*command, "--max-loss", -1) == 1
    assert "in INT8 on the val split" in only_message(capsys)
    assert not out.exists()
    assert run(*command, "--max-loss", 0.05) == 0
    small, full = Detector.load(out), Detector.load(learnt / "best.pth", "torch")
    assert small.metadata.precision == "int8"
    found, expected = (each.detect(IMAGE, min_score=0.05) for each in (small, full))
    assert np.abs(found.boxes - expected.boxes[0]).max(1).min() < 2


def test_a_damaged_export_is_refused(tmp_path, scenes, capsys):
    model = builders.write(tmp_path / "model.onnx", "not a model")
    assert run("detect", scenes, "--model", model, "--out", tmp_path / "out.csv") == 1
    assert "Export it again" in only_message(capsys)


@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_the_screen_is_exported_and_passes_what_the_detector_finds(learnt, backend):
    image = np.tile(simulate_scene(np.random.default_rng(1), 352, 0)[0], (3, 3))
    image[300:460, 400:688] = IMAGE
    reference, exported = (Detector.load(learnt / "best.pth", on) for on in ("torch", backend))
    small = overview_of(image[:, :1024, None])
    logits = exported.backend.screen(small)
    np.testing.assert_allclose(logits, reference.backend.screen(small), atol=0.01)
    screened, whole = (exported.detect(image, min_score=0.1, screen=on) for on in (True, False))
    assert ious(whole.boxes[:3, None], screened.boxes).max(1).min() > 0.8


@pytest.mark.parametrize(
    ("model", "backend", "device", "expected"),
    [
        ("ship", "auto", "auto", (".onnx", "cpu")),
        ("ship", "auto", "cpu", (".onnx", "cpu")),
        ("ship", "openvino", "auto", (".onnx", "cpu")),
        ("ship", "torch", "auto", (".pth", "cpu")),
        ("ship", "auto", "cuda:1", (".pth", "cuda:1")),
        (find_model("ship", exported=True), "auto", "auto", (".onnx", "cpu")),
    ],
)
def test_beside_a_gpu_a_model_starts_on_it_only_if_asked(
    model, backend, device, expected, monkeypatch
):
    monkeypatch.setattr(backends, "_working_gpu", lambda: "cuda:0")
    opened = backends.open_either(
        model,
        backend,
        lambda _, path, __: (path.suffix, "cpu"),
        lambda path, chosen: (path.suffix, chosen),
        device=device,
    )
    assert opened == expected


@pytest.mark.parametrize(("gpu", "then"), [("cpu", "torch"), (None, "openvino")])
def test_auto_hands_over_to_a_working_gpu_once_the_work_repays_it(gpu, then, monkeypatch):
    asked = []
    monkeypatch.setattr(backends, "_working_gpu", lambda: asked.append(gpu) or gpu)
    tile = np.zeros((64, 64, 1), np.uint8)
    size = Detector.load("ship").metadata.size
    one_tile = size["gflops"] * (64 / size["gflops_input_size"]) ** 2
    monkeypatch.setattr("sar_aircraft.inference.handover.GFLOPS_ON_THE_CPU", 1.5 * one_tile)
    backend, names = Detector.load("ship").backend, []
    for _ in range(4):
        assert len(backend(tile, 0)) == 64
        names.append(backend.name)
    assert (names, asked) == (["openvino", "openvino", then, then], [gpu])


@pytest.mark.parametrize(
    ("backend", "device", "message"),
    [
        ("openvino", "cuda", "cpu only"),
        ("cuda", "cpu", "one of the two"),
        ("auto", "gpu", "cuda:N"),
    ],
)
def test_a_device_that_cannot_be_used_is_refused(backend, device, message):
    with pytest.raises(UserError, match=message):
        Detector.load("ship", backend, device=device)


def test_a_signal_is_handled_after_detectors_are_freed_in_any_order():
    program = """
import gc, signal
from sar_aircraft import Detector
detectors = [Detector.load("ship", "openvino") for _ in range(2)]
while detectors:
    del detectors[0]
    gc.collect()
signal.signal(signal.SIGINT, lambda *_: print("handled"))
signal.raise_signal(signal.SIGINT)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "handled\n")


def test_two_threads_can_make_the_first_call_together():
    program = """
import sys, threading, numpy as np
from concurrent.futures import ThreadPoolExecutor
from sar_aircraft import Detector
backend, together = Detector.load("ship", "openvino").backend, threading.Barrier(2)
sys.setswitchinterval(1e-6)
def search(tile):
    together.wait()
    return len(backend(tile, 0.5))
print(*ThreadPoolExecutor(2).map(search, np.ones((2, 64, 64, 1), np.uint8)))
"""
    for _ in range(4):  # The deadlock that this guards against came in every other process.
        done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
        assert done.stdout.split() == [b"0", b"0"]
