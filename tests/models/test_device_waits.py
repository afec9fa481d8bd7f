"""The loss of our heads must not read anything back from the device that it runs on."""

import pytest
import torch
from builders import FAST, R3DET, ROTATED

from sar_aircraft.apis import load_config
from sar_aircraft.apis.fitting import fit_parts_together, set_classes_and_channels
from sar_aircraft.models.description import build_model
from sar_aircraft.models.task_modules import assigners


def network_of(config, **options):
    cfg = load_config(config, options)
    set_classes_and_channels(cfg, ["a", "b"], 1)
    fit_parts_together(cfg.model)
    torch.manual_seed(0)
    return build_model(cfg.model, config)


def batch():
    """Crowded boxes, some of them at the image's edge, so that cells are fought over."""
    generator = torch.Generator().manual_seed(0)
    centres, sizes = (torch.rand(30, 2, generator=generator) * most for most in (64, 25))
    images, labels = torch.randint(2, (2, 30, 1), generator=generator)
    sizes += 3
    targets = {
        "bboxes_labels": torch.cat([images, labels, centres - sizes / 2, centres + sizes / 2], 1),
        "rotated_bboxes": torch.cat([centres, sizes, torch.rand(30, 1, generator=generator)], 1),
        "ignored_bboxes": torch.tensor([[1.0, 0, 0, 20, 30]]),
    }
    pixels = torch.randint(256, (2, 1, 64, 64), generator=generator, dtype=torch.uint8)
    return {"inputs": pixels, "data_samples": targets}


def losses_of(network):
    losses = network(**network.data_preprocessor(batch(), True), mode="loss")
    sum(losses.values()).backward()
    return losses


CASES = [(FAST, {}), (FAST, {"model.bbox_head.shared_score": True}), (ROTATED, {}), (R3DET, {})]


@pytest.mark.parametrize(("config", "options"), CASES)
def test_a_step_runs_on_a_device_that_has_no_values(config, options, monkeypatch):
    network = network_of(config, **options).to("meta")
    # Meta tensors know autocast by no name. Every use of it here only turns it off.
    autocast = torch.autocast
    monkeypatch.setattr(torch, "autocast", lambda _, **options: autocast("cpu", **options))
    assert all(loss.is_meta for loss in losses_of(network).values())


@pytest.mark.parametrize(("config", "options"), CASES)
def test_keeping_every_row_gives_the_same_loss_and_gradients(config, options, monkeypatch):
    dropping, keeping = network_of(config, **options), network_of(config, **options)
    expected = losses_of(dropping)
    monkeypatch.setattr(assigners, "_rows_to_keep", lambda wanted: torch.arange(wanted.numel()))
    torch.testing.assert_close(losses_of(keeping), expected)
    for ours, theirs in zip(keeping.parameters(), dropping.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, rtol=1e-3, atol=1e-4)
