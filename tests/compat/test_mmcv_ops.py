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


def test_any_other_operator_names_itself():
    with pytest.raises(NotImplementedError, match="nms_match"):
        ops.nms_match(torch.tensor([[0.0, 0, 1, 1, 1]]), 0.5)
