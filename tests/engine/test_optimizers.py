import copy
from types import SimpleNamespace

import pytest
import torch
from torch import nn

from sar_aircraft.engine.hooks import ScheduleHook
from sar_aircraft.engine.optimizers import ConvMuon, GroupedOptimizerConstructor
from sar_aircraft.models.dense_heads.quality import QualityHead
from sar_aircraft.models.dense_heads.single_map import SingleMapHead


@pytest.mark.parametrize("shape", [(16, 8, 3, 3), (32, 8, 1, 1)])
def test_kernels_step_as_in_torchs_muon_and_the_rest_as_in_adamw(shape):
    torch.manual_seed(0)
    kernels, bias = (
        [nn.Parameter(torch.randn(shape)) for _ in range(2)],
        nn.Parameter(torch.randn(5)),
    )
    matrices = [nn.Parameter(kernel.detach().flatten(1).clone()) for kernel in kernels]
    bias_copy, start = copy.deepcopy(bias), kernels[1].detach().clone()
    options = {"lr": 0.1, "weight_decay": 0.1}
    optimizers = [
        ConvMuon([*kernels, bias], betas=(0.9, 0.99), **options),
        torch.optim.Muon(matrices, momentum=0.9, adjust_lr_fn="match_rms_adamw", **options),
        torch.optim.AdamW([bias_copy], betas=(0.9, 0.99), **options),
    ]
    for _ in range(3):
        for ours, theirs in zip([*kernels, bias], [*matrices, bias_copy], strict=True):
            ours.grad = torch.randn_like(ours)
            theirs.grad = ours.grad.reshape(theirs.shape).clone()
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(bias, bias_copy)
    moved, expected = kernels[1] - start, matrices[1].reshape(shape) - start
    assert (moved - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize(
    ("step", "weight_lr", "bias_lr", "momentum"),
    [
        (14, 0.5 * 0.01 * (1 - 0.99 * 0.014), 0.05 + 0.5 * 0.01 * (1 - 0.99 * 0.014), 0.85),
        (500, 0.00505, 0.00505, 0.9),
        (1000, 0.0001, 0.0001, 0.9),
    ],
)
def test_schedule_warms_up_and_falls_as_yolov5s(step, weight_lr, bias_lr, momentum):
    groups = [{"role": role, "lr": 0.01, "momentum": 0.9} for role in ("weight", "bias")]
    runner = SimpleNamespace(
        iter=step,
        train_loop=SimpleNamespace(progress=step / 1000),
        train_dataloader=range(10),
        optim_wrapper=SimpleNamespace(param_groups=groups),
    )
    ScheduleHook(warmup_epochs=3, warmup_bias_lr=0.1).before_train_iter(runner, 0)
    assert [group["lr"] for group in groups] == pytest.approx([weight_lr, bias_lr])
    assert groups[0]["momentum"] == pytest.approx(momentum)


def test_the_classifier_alone_gets_its_own_rate():
    head = QualityHead(8, {"type": "SIoULoss"}, num_classes=2, train_cfg={}, test_cfg={})
    network = nn.ModuleDict({"bbox_head": head})
    settings = {"type": "OptimWrapper", "optimizer": {"type": "SGD", "lr": 0.01}}
    groups = GroupedOptimizerConstructor(settings, {"classifier_lr_mult": 30})(network).optimizer
    rates = {weight: group["lr"] for group in groups.param_groups for weight in group["params"]}
    for name, weight in head.named_parameters():
        assert rates[weight] == pytest.approx(0.3 if name.startswith("classify") else 0.01)


def test_a_head_needs_no_classifier_unless_it_gets_a_rate():
    network = nn.ModuleDict({"bbox_head": SingleMapHead(2, {}, {})})
    settings = {"type": "OptimWrapper", "optimizer": {"type": "SGD", "lr": 0.01}}
    built = GroupedOptimizerConstructor(settings, {"gate_lr_mult": 0.08})(network).optimizer
    assert [group["lr"] for group in built.param_groups] == [0.01]
