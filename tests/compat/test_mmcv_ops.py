import pytest
import torch
from mmcv import ops
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss, sigmoid_focal_loss


def test_nms_keeps_the_best_of_each_cluster():
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 0, 11, 10], [20, 0, 30, 10]])
    _, kept = ops.nms(boxes, torch.tensor([0.5, 0.9, 0.7]), 0.5)
    assert kept.tolist() == [1, 2]


def test_roi_align_averages_a_ramp_and_passes_gradients():
    ramp = torch.arange(8.0).expand(1, 1, 8, 8).clone().requires_grad_()
    pooled = ops.RoIAlign(2)(ramp, torch.tensor([[0.0, 2, 2, 6, 6]]))
    assert pooled[0, 0].tolist() == [[2.5, 4.5]] * 2
    pooled.sum().backward()
    assert ramp.grad.sum() == pytest.approx(4)


def test_the_focal_loss_of_the_gpu_path_equals_mmdets_python_one():
    logits, labels = torch.randn(6, 3), torch.tensor([0, 1, 2, 3, 3, 0])
    targets = torch.nn.functional.one_hot(labels, 4)[:, :3]
    torch.testing.assert_close(
        sigmoid_focal_loss(logits, labels), py_sigmoid_focal_loss(logits, targets)
    )


@pytest.mark.parametrize("kind", [ops.DeformConv2d, ops.ModulatedDeformConv2d])
def test_a_deformable_convolution_moved_one_cell_is_a_plain_one_on_the_moved_map(kind):
    torch.manual_seed(0)
    layer = kind(4, 6, 3, dilation=2, groups=2, deform_groups=2, bias=False)
    x, offsets = torch.randn(2, 4, 9, 10), torch.zeros(2, 36, 5, 6)
    offsets[:, 1::2] = 1  # To the right.
    halves = [torch.full((2, 18, 5, 6), 0.5)] if kind is ops.ModulatedDeformConv2d else []
    moved = torch.nn.functional.pad(x, (-1, 1)) / (1 + len(halves))
    expected = torch.nn.functional.conv2d(moved, layer.weight, dilation=2, groups=2)
    torch.testing.assert_close(layer(x, offsets, *halves), expected)


def test_any_other_operator_names_itself():
    with pytest.raises(NotImplementedError, match="nms_match"):
        ops.nms_match(torch.tensor([[0.0, 0, 1, 1, 1]]), 0.5)
