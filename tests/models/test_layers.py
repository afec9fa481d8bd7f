"""Each layer against the paper's equations, written out with loops."""

import itertools
import math

import pytest
import torch
from mmdet.models.layers import CSPLayer
from mmyolo.models.layers import ExpMomentumEMA
from torch import nn
from torch.nn import functional
from torch.testing import assert_close

from sar_aircraft import models


def randomised(layer):
    torch.manual_seed(0)
    for module in layer.modules():
        if isinstance(module, nn.BatchNorm2d):
            for value in (module.weight, module.running_var):
                nn.init.uniform_(value, 0.5, 1.5)
            for value in (module.bias, module.running_mean):
                nn.init.normal_(value, std=0.3)
    return layer.eval().requires_grad_(False)


def batch_norm(x, norm):
    shape = (-1,) + (1,) * (x.ndim - 1)
    mean, variance, gain, bias = (
        v.view(shape) for v in (norm.running_mean, norm.running_var, norm.weight, norm.bias)
    )
    return (x - mean) / (variance + norm.eps).sqrt() * gain + bias


def cbs(x, block, **options):
    y = batch_norm(functional.conv2d(x, block.conv.weight, **options), block.bn)
    return y * y.sigmoid()


def ghost(x, layer, kernel, stride=1):
    intrinsic = cbs(x, layer.intrinsic, stride=stride, padding=kernel // 2)
    return torch.cat([intrinsic, cbs(intrinsic, layer.cheap, padding=1, groups=len(intrinsic))])


def squeeze_excite(x, layer):
    z = torch.stack([channel.sum() / channel.numel() for channel in x])  # eq. 1
    s = torch.sigmoid(layer.restore.weight @ torch.relu(layer.reduce.weight @ z))  # eq. 2
    return torch.stack([s[c] * x[c] for c in range(len(x))])  # eq. 3


def bottleneck(x, layer):
    return ghost(squeeze_excite(ghost(x, layer.squeeze, 1), layer.attention), layer.recover, 3)


def test_ghost_conv_is_half_convolution_and_half_depthwise():
    layer, x = randomised(models.GhostConv(6, 12, 3, 2)), torch.randn(6, 9, 7)
    assert layer.cheap.conv.weight.shape == (6, 1, 3, 3)
    assert_close(layer(x[None])[0], ghost(x, layer, 3, 2))


@pytest.mark.parametrize("residual", [True, False])
def test_bottleneck_squeezes_by_half_with_se_between(residual):
    layer, x = randomised(models.SEGhostBottleneck(16, residual)), torch.randn(16, 5, 6)
    assert layer.squeeze(x[None]).shape[1] == 8
    assert_close(layer(x[None])[0], bottleneck(x, layer) + (x if residual else 0))


def test_c3_joins_a_chain_of_bottlenecks_with_a_bypass():
    layer, x = randomised(models.SEGhostC3(8, 32, num_blocks=2)), torch.randn(8, 5, 6)
    main = cbs(x, layer.main_conv)
    for block in layer.blocks:
        main = main + bottleneck(main, block)
    expected = cbs(torch.cat([main, cbs(x, layer.short_conv)]), layer.final_conv)
    assert_close(layer(x[None])[0], expected)


def test_residuals_are_in_the_backbone_only():
    backbone = models.GhostCSPDarknet(widen_factor=0.25, deepen_factor=0.33)
    channels = [256, 512, 1024]
    neck = models.ImprovedPAFPN(
        True, in_channels=channels, out_channels=channels, widen_factor=0.25
    )
    for network, expected in ((backbone, {True}), (neck, {False})):
        blocks = [m for m in network.modules() if isinstance(m, models.SEGhostBottleneck)]
        assert {block.add_identity for block in blocks} == expected
        assert not any(type(module) is CSPLayer for module in network.modules())


def test_coordinate_attention_follows_eq_19_to_24():
    layer, x = randomised(models.CoordinateAttention(16)), torch.randn(16, 5, 7)
    z_h = torch.stack([x[:, h, :].sum(1) / 7 for h in range(5)], 1)
    z_w = torch.stack([x[:, :, w].sum(1) / 5 for w in range(7)], 1)
    f = torch.relu(
        batch_norm(layer.shared.weight[..., 0, 0] @ torch.cat([z_h, z_w], 1), layer.norm)
    )
    g_h = torch.sigmoid(layer.rows.weight[..., 0, 0] @ f[:, :5] + layer.rows.bias[:, None])
    g_w = torch.sigmoid(layer.columns.weight[..., 0, 0] @ f[:, 5:] + layer.columns.bias[:, None])
    y = torch.empty_like(x)
    for c, i, j in itertools.product(range(16), range(5), range(7)):
        y[c, i, j] = x[c, i, j] * g_h[c, i] * g_w[c, j]
    assert_close(layer(x[None])[0], y)


@pytest.mark.parametrize("level", [0, 1, 2])
def test_mfaf_follows_eq_1_to_6(level):
    layer = randomised(models.MFAF([4, 8, 16]))
    inputs = [torch.randn(4, 8, 12), torch.randn(8, 4, 6), torch.randn(16, 2, 3)]
    resized = []
    for source, x in enumerate(inputs):
        resizer, factor = layer.resizers[level][source], 2 ** abs(source - level)
        if source > level:
            x = cbs(x, resizer[0]).repeat_interleave(factor, 1).repeat_interleave(factor, 2)
        elif source < level:
            x = functional.max_pool2d(x, 3, 2, 1) if factor == 4 else x
            x = cbs(x, resizer[-1], stride=2, padding=1)
        resized.append(x)
    fusion = layer.fusions[level]
    u = squeeze_excite(torch.cat(resized), fusion.attention)
    expected = torch.empty_like(inputs[level])
    for i, j in itertools.product(*map(range, expected.shape[1:])):
        powers = (fusion.weigh.weight[..., 0, 0] @ u[:, i, j] + fusion.weigh.bias).exp()
        shares = powers / powers.sum()  # eq. 4, 5
        expected[:, i, j] = sum(s * x[:, i, j] for s, x in zip(shares, resized, strict=True))
    assert_close(layer([x[None] for x in inputs])[level][0], expected)


def test_fused_ema_equals_mmyolos():
    network = nn.Sequential(nn.Conv2d(2, 3, 1), nn.BatchNorm2d(3))
    ours = models.FusedEMA(network, momentum=0.01, gamma=3)
    theirs = ExpMomentumEMA(network, momentum=0.01, gamma=3, update_buffers=True)
    for step in range(6):
        network(torch.randn(2, 2, 3, 3))
        network[0].weight.data += math.sin(step)
        ours.update_parameters(network)
        theirs.update_parameters(network)
    for name in ("0.weight", "1.running_mean"):
        assert_close(ours.module.state_dict()[name], theirs.module.state_dict()[name])
    assert not torch.allclose(ours.module[0].weight, network[0].weight)


def test_fused_ema_forgets_the_weights_from_before_initialisation():
    network = nn.Conv2d(2, 3, 1)
    network.weight.data.fill_(math.nan)
    average = models.FusedEMA(network)
    nn.init.ones_(network.weight)
    average.update_parameters(network)
    assert (average.module.weight == 1).all()
