import numpy as np
import pytest
import torch
from torch import nn
from torchvision.ops import deform_conv2d

from sar_aircraft import models, rotated
from sar_aircraft.apis import load_config
from sar_aircraft.apis.fitting import fit_parts_together
from sar_aircraft.compat.config_paths import bundled_configs
from sar_aircraft.models.description import build_model
from sar_aircraft.models.layers.sampling import DeformableConv
from sar_aircraft.models.necks.bifpn import WeightedSum
from sar_aircraft.models.task_modules.assigners import assign_by_iou

TARGET = torch.tensor([[5.0, 5.0, 8.0, 2.0, 1.5]])


@pytest.mark.parametrize("stride", [1, 2])
def test_deformable_convolution_agrees_with_torchvision(stride):
    torch.manual_seed(0)
    plain, x = nn.Conv2d(3, 5, 3, stride, 1), torch.randn(2, 3, 7, 10)
    layer = DeformableConv(plain)
    torch.testing.assert_close(layer(x), plain(x), atol=1e-5, rtol=0)
    nn.init.normal_(layer.offset_weight, std=3)
    expected = deform_conv2d(x, layer.offsets(x), layer.weight, layer.bias, stride, 1)
    torch.testing.assert_close(layer(x), expected, atol=1e-4, rtol=0)


def test_only_the_last_layers_become_deformable():
    backbone = models.CompactBackbone([8, 8], [1, 2], deformable=2)
    kinds = [type(layer) for layer in backbone.modules() if isinstance(layer, nn.Conv2d)]
    assert kinds == [nn.Conv2d] * 3 + [DeformableConv] * 2


def test_feature_refining_adds_five_points_where_the_score_is_high():
    layer = models.FeatureRefining(1, threshold=0.5)
    layer.norm = nn.Identity()
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    nn.init.ones_(layer.pointwise.weight)
    ys, xs = torch.meshgrid(*[torch.arange(12.0) + 0.5] * 2, indexing="ij")
    x, box = (xs * ys)[None, None], np.array([6.2, 5.7, 6, 2, 0.6])  # Bilinear sampling is exact.
    boxes, scores = torch.tensor(box).float().expand(1, 12, 12, 5), (xs > 6).float()[None]
    added = (layer(x, boxes, scores) - x)[0, 0].detach()
    assert added[:, :6].abs().max() == 0
    np.testing.assert_allclose(
        added[:, 6:], rotated.corners_of(box).prod(1).sum() + 6.2 * 5.7, 1e-5
    )


def test_bifpn_weights_are_not_negative_and_add_up_to_one():
    fusion = WeightedSum(3, 1)
    fusion.blend, fusion.shares.data = nn.Identity(), torch.tensor([3.0, -2.0, 1.0])
    assert fusion(*torch.tensor([4.0, 100.0, 8.0])).item() == pytest.approx(5, abs=1e-3)
    levels = [torch.zeros(1, count, side, side) for count, side in ((4, 8), (6, 4), (8, 2))]
    assert [out.shape[1:3] for out in models.BiFPN([4, 6, 8], 5)(levels)] == [
        (5, 8),
        (5, 4),
        (5, 2),
    ]


@pytest.mark.parametrize(
    "loss", [models.RotatedIoULoss, models.ProbIoULoss, models.IoUSmoothL1Loss]
)
def test_each_loss_pulls_a_box_onto_its_target_across_the_wrap(loss):
    box = torch.tensor([[6.0, 4.0, 6.0, 3.0, -1.2]], requires_grad=True)
    optimizer = torch.optim.Adam([box], 0.03)
    for _ in range(150):
        optimizer.zero_grad()
        loss()(box, TARGET, torch.ones(1))[0].backward()
        optimizer.step()
    assert rotated.ious(box, TARGET, torch) > 0.9
    exact = TARGET.clone().requires_grad_()
    (value := loss()(exact, TARGET, torch.ones(1))[0]).backward()
    assert value < 2e-3
    assert exact.grad.isfinite().all()


def test_iou_smooth_l1_is_as_large_as_minus_log_iou():
    half = TARGET * torch.tensor([1, 1, 0.5, 1, 1])
    assert models.IoUSmoothL1Loss()(half, TARGET, torch.ones(1))[0] == pytest.approx(np.log(2))


def test_prob_iou_is_the_hellinger_distance():
    shifted, box = torch.tensor([[[3.0, 0, 6, 2, 0]], [[0.0, 0, 6, 2, 0]]])
    expected = np.sqrt(1 - np.exp(-(3**2) / (8 * 6**2 / 12)))
    assert models.ProbIoULoss()(shifted, box, torch.ones(1))[0] == pytest.approx(expected, abs=1e-4)


def test_a_lower_threshold_matches_more_anchors():
    priors = torch.tensor([[[[(x + 0.5, 0.5, 4, 1, 0)] for x in range(7)]]])
    box, images = torch.tensor([(3.5, 0.5, 4, 1, 0)]), torch.zeros(1, dtype=torch.long)
    # The IoUs are 1, 3/5, 1/3 and 1/7, from the middle outwards.
    for least, matched, doubtful in ((0.7, [3], 3), (0.5, [2, 3, 4], 5), (0.3, [1, 2, 3, 4, 5], 7)):
        found, near = assign_by_iou(priors, images, box, torch.tensor([least]), 0.2, 3)
        assert (found.cells.tolist(), near.sum()) == (matched, doubtful)


def test_small_objects_weigh_more():
    head = build_model(load_config("rotated/switches/small_weight.py").model, "").bbox_head
    shapes = torch.tensor([(9, 9, side, side, 0.0) for side in (8, 16, 64)])
    batch = {"bboxes_labels": torch.zeros(3, 6), "rotated_bboxes": shapes}
    assert head.targets(batch, (1, 4, 4)).weights.tolist() == [2.5, 1, 1]


@pytest.mark.parametrize(
    "path", sorted(bundled_configs().glob("rotated/**/*.py")), ids=lambda p: p.stem
)
def test_every_rotated_config_trains_all_its_parameters(path):
    torch.manual_seed(0)
    fit_parts_together(description := load_config(path).model)
    model = build_model(description, path)
    channels = model.data_preprocessor.mean.shape[0]
    for refiner in getattr(model.bbox_head, "refiners", ()):
        refiner.threshold = 0
    targets = {
        "bboxes_labels": torch.tensor([(0.0, 0, 20, 20, 60, 50)]),
        "affines": torch.tensor([[(-1.0, 0), (0, 1)]]),
        "rotated_bboxes": torch.tensor([(40, 35, 40, 12, 0.5)]),
        "hulls": torch.tensor([(36, 8, 0.5)]),
    }
    pixels = torch.randint(256, (2, channels, 96, 96), dtype=torch.uint8)
    batch = model.data_preprocessor({"inputs": pixels, "data_samples": targets}, True)
    sum(model(**batch, mode="loss").values()).backward()
    assert [
        name for name, p in model.named_parameters() if p.grad is None or not p.grad.any()
    ] == []
