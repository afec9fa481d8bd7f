import math

import pytest
import torch
from torchvision.ops import box_convert, box_iou

from sar_aircraft.models import QualityHead, SIoULoss
from sar_aircraft.models.task_modules.assigners import assign

SETTINGS = {"radius": 3, "spread": 0.15, "iou_power": 2.0}


def head():
    return QualityHead(8, {"type": SIoULoss}, num_classes=1, train_cfg=SETTINGS, test_cfg={}).eval()


def test_assignment_against_a_plain_loop():
    torch.manual_seed(0)
    predicted = QualityHead.boxes_from(torch.randn(2, 10, 12, 4) / 3)
    box = torch.tensor([[1.3, 5.8, 6.0, 4.0]])
    merits, overlaps = {}, {}
    for row in range(10):
        for column in range(12):
            distance = ((column + 0.5 - 1.3) / 0.9) ** 2 + ((row + 0.5 - 5.8) / 0.6) ** 2
            if (nearness := math.exp(-distance / 2)) > 0.05:
                pair = (
                    box_convert(b, "cxcywh", "xyxy") for b in (predicted[1, row, [column]], box)
                )
                cell = 120 + 12 * row + column
                overlaps[cell] = box_iou(*pair).item()
                merits[cell] = nearness * (overlaps[cell] + 0.05) ** 2

    found = assign(predicted, torch.tensor([1]), box, torch.tensor([0.05]), **SETTINGS)
    cells = found.cells.tolist()
    assert sorted(cells) == sorted(merits)
    best, total = max(merits.values()), sum(merits.values())
    expected = [overlaps[cell] * merits[cell] / best for cell in cells]
    assert found.quality.tolist() == pytest.approx(expected, abs=1e-5)
    assert found.weight.tolist() == pytest.approx([merits[c] / total for c in cells], abs=1e-5)


def test_neighbours_and_specks_each_keep_a_cell_of_their_own():
    predicted = QualityHead.boxes_from(torch.zeros(1, 8, 8, 4))
    boxes = torch.tensor([[3.5, 3.5, 5, 5], [4.6, 3.5, 5, 5], [7.99, 7.99, 0.1, 0.1]])
    found = assign(
        predicted,
        torch.zeros(3, dtype=torch.long),
        boxes,
        torch.full([len(boxes)], 0.05),
        **SETTINGS,
    )
    assert set(found.objects.tolist()) == {0, 1, 2}
    assert len(set(found.cells.tolist())) == len(found.cells)


def test_a_region_to_ignore_is_not_taught_as_background():
    model, features = head(), [torch.zeros(1, 8, 4, 4)]
    everywhere, outside = (
        model.loss(
            features,
            {
                "bboxes_labels": torch.zeros(0, 6),
                "ignored_bboxes": torch.tensor(rows).reshape(-1, 5),
            },
        )["loss_cls"].item()
        for rows in ([], [0.0, 0, 0, 32, 8])
    )
    assert outside == pytest.approx(everywhere * 3 / 4)


@pytest.mark.parametrize(
    ("turn", "labelled_centre"),
    [((1, 0, 0, 1), (38, 39)), ((-1, 0, 0, 1), (42, 39)), ((0, 2, 2, 0), (38, 36))],
)
def test_an_offset_label_gives_one_target_however_its_crop_is_turned(turn, labelled_centre):
    """The object is at (40, 40), and this set's labels lie 2 px left of and 1 px above theirs."""
    model, (x, y) = head(), labelled_centre
    model.label_offset.data = torch.tensor([-2, -1]) / 8
    rows, affines = torch.tensor([[0.0, 0, x - 8, y - 8, x + 8, y + 8]]), torch.tensor(turn)
    target = model._target_boxes({"bboxes_labels": rows, "affines": affines.reshape(1, 2, 2)})
    assert (8 * target[0]).tolist() == pytest.approx([38, 39, 16, 16])


def test_each_set_has_its_own_offset_and_boxes_come_out_where_objects_are():
    """The object is at (40, 40). One set labels it 2 px to the left, the other 3 px below."""
    model = head()
    model.label_offset = torch.nn.Parameter(torch.tensor([-2, 0, 0, 3]) / 8)
    rows = torch.tensor([[0.0, 0, 30, 32, 46, 48], [0, 0, 32, 35, 48, 51]])
    targets = model._target_boxes({"bboxes_labels": rows, "sets": torch.tensor([0.0, 1])})
    assert model.in_pixels(targets).tolist() == [[32, 32, 48, 48]] * 2
    assert model.offset_of(1).tolist() == [0, 3]
