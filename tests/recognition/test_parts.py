from pathlib import Path

import numpy as np
import pytest
import torch
from builders import shape_chip
from scipy.signal import correlate2d
from sklearn.svm import SVC

from sar_aircraft.apis import load_config
from sar_aircraft.datasets.chips import ChipSet
from sar_aircraft.datasets.statistics import choose_chip_scale
from sar_aircraft.imagery.chips import cut, framed
from sar_aircraft.labels.label_set import LabelledObject, Sample
from sar_aircraft.models import RecurrentAttentionResidual
from sar_aircraft.models.description import build_model
from sar_aircraft.recognition.fitting import calibrated, fit_gallery
from sar_aircraft.recognition.gallery import Gallery, Seen
from sar_aircraft.recognition.report import calibration_error
from sar_aircraft.recognition.templates import correlations, patterns


def test_windows_are_cut_whole_from_any_strips():
    image = np.arange(1, 201, dtype=np.uint8).reshape(20, 10)
    windows = np.array([(2, 3, 7, 15), (-2, 17, 4, 23), (0, 0, 1, 1)])
    chips = dict(cut(np.split(image, [4, 5, 16]), windows))
    for index, (x1, y1, x2, y2) in enumerate(windows + 5):
        np.testing.assert_array_equal(chips[index], np.pad(image, 5)[y1:y2, x1:x2])


def test_template_matching_is_the_best_correlation_over_shifts():
    rng = np.random.default_rng(0)
    first, second = patterns(np.array([framed(shape_chip(rng, "cross"), 64) for _ in range(2)]))
    expected = correlate2d(np.pad(first, 2), second, "valid").max()
    assert correlations(first[None], np.array([second, first]))[0] == pytest.approx(
        [expected, 1], abs=1e-5
    )


def noisy_case(rng, count):
    """Overlapping classes, and logits five times too sure of themselves."""
    labels = rng.integers(2, size=count)
    features = (rng.normal(size=(count, 4)) + labels[:, None] * (1.5, 0, 0, 0)).astype(np.float32)
    logits = 5 * np.column_stack([np.zeros(count), 1.5 * features[:, 0] - 1.125])
    chips = rng.integers(1, 255, (count, 16, 16), np.uint8)
    return Seen(chips, logits, features), ["ab"[label] for label in labels]


def gallery_of(seen, names):
    return fit_gallery(seen, ChipSet([], names, names), ["a", "b"], {}, (1, 0, 0))


def test_the_stored_svm_is_scikit_learn_s():
    rng = np.random.default_rng(0)
    (known, names), (asked, _) = noisy_case(rng, 80), noisy_case(rng, 20)
    gallery = Gallery.from_bytes(gallery_of(known, names).to_bytes())
    reference = SVC(C=0.3, gamma=0.5).fit(known.features @ gallery.whitening, names)
    expected = reference.decision_function(asked.features @ gallery.whitening)
    np.testing.assert_allclose(gallery.evidence(asked).parts[:, 1, 1], expected, atol=5e-3)


def test_calibration_undoes_overconfidence():
    rng = np.random.default_rng(0)
    gallery = calibrated(gallery_of(*noisy_case(rng, 40)), *noisy_case(rng, 1000), deviations=3)
    assert gallery.sharpness == pytest.approx(1 / 5, rel=0.15)
    assert calibration_error(
        np.array([0.95, 0.95, 0.55, 0.55]), np.array([1, 0, 1, 1])
    ) == pytest.approx(0.45)


def test_rar_refines_its_gate_from_its_own_output():
    torch.manual_seed(0)
    layer = RecurrentAttentionResidual(8, 4, steps=2).eval()
    own, guide = torch.randn(1, 8, 4, 4), torch.randn(1, 4, 2, 2)
    offered = layer.project(guide).repeat_interleave(2, 2).repeat_interleave(2, 3)

    def step(state):
        by_channel = layer.channel((state + offered).mean((2, 3), keepdim=True)).sigmoid()
        return own + 2 * by_channel * layer.spatial(state + offered).sigmoid() * offered

    torch.testing.assert_close(layer(own, guide), step(step(own)))


def test_coarse_labels_train_both_networks_by_the_types_that_they_allow():
    cfg = load_config("recognition/parallel.py")
    cfg.model.update(num_classes=3, kinds=[0, 0, 1], coarse_classes=3)
    model, chips = build_model(cfg.model, ""), torch.randint(1, 255, (2, 64, 64), dtype=torch.uint8)
    model.mirror = False
    shares = model(chips)[0].softmax(1)
    losses = model(chips, torch.tensor([(-1, 0), (-1, 2)]))
    expected = -(shares[0, :2].sum().log() + shares[1].log().mean()) / 2
    torch.testing.assert_close(losses["loss_fine"], expected)
    sum(losses.values()).backward()
    assert [name for name, p in model.named_parameters() if p.grad is None] == []


def test_sizes_that_follow_the_class_alone_are_hidden_and_others_are_shown():
    def scale(sides):
        objects = [LabelledObject(name, (0, 0, side, side)) for name, side in sides]
        return choose_chip_scale([Sample("", Path(), 200, 200, tuple(objects))], 64)

    assert 64 / scale([("a", 128), ("b", 192)] * 5) < 128
    assert 64 / scale([(name, side) for name in "ab" for side in range(60, 129, 4)]) > 120
