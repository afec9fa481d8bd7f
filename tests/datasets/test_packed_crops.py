import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader

from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.datasets.packed_crops import PackedCrops
from sar_aircraft.datasets.samplers.seeded import SampleRequest, SeededSampler
from sar_aircraft.datasets.transforms.packing import pack
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.labels.label_set import LabelledObject, Sample, outlined
from sar_aircraft.rotated import corners_of

GROUND, EMPTY_GROUND = 30, 45


@given(st.lists(st.tuples(*[st.integers(40, 200)] * 2), min_size=1, max_size=30), st.integers(1, 3))
def test_packing_tiles_the_canvases_exactly(sizes, canvases):
    cells = pack(np.array(sizes), canvases, 200)
    cover = np.zeros((canvases, 200, 200), int)
    for request, canvas, x, y, width, height in cells:
        cover[canvas, y : y + height, x : x + width] += 1
        assert request < 0 or (width >= sizes[request][0] and height >= sizes[request][1])
    assert (cover == 1).all()
    placed = [request for request in cells[:, 0] if request >= 0]
    assert len(set(placed)) == len(placed) >= min(canvases, len(sizes))


def crops_of(folder, channels=1, scale=1.0, **options):
    """White rectangles on grey, so that the pixels say where each box must be."""
    samples = []
    layouts = [[(30, 40, 70, 60), (180, 100, 200, 160)], [(0, 0, 50, 30)], []]
    for index, boxes in enumerate(layouts):
        image = np.full((200, 300), GROUND if boxes else EMPTY_GROUND, np.uint8)
        image[-1, -10:] = 255  # Keeps the gain at 1.
        for x1, y1, x2, y2 in boxes:
            image[y1:y2, x1:x2] = 255
        cv2.imwrite(str(path := folder / f"{index}.png"), image)
        samples.append(
            Sample(path.name, path, 300, 200, tuple(LabelledObject("x", b) for b in boxes))
        )
    source = ImageSet(samples, ("x",), ModelInput(channels, scale=scale))
    return PackedCrops(source, folder / "cache", gain=1, gamma=1, **options)


def batch_of(crops, seed, canvases=3):
    batch = crops.__getitems__([SampleRequest.of(0, (seed,), 0.0, crops.hard_negatives)] * canvases)
    fields = {name: value.numpy() for name, value in batch["data_samples"].items()}
    ignored = np.insert(fields["ignored_bboxes"], 1, -1, axis=1)
    return batch["inputs"].numpy(), np.vstack([fields["bboxes_labels"], ignored])


def fields_of(crops, seed):
    batch = crops.__getitems__([SampleRequest.of(0, (seed,), 0.0)] * 3)
    return {name: value.numpy() for name, value in batch["data_samples"].items()}


@pytest.mark.parametrize(("channels", "scale"), [(1, 1.0), (3, 0.5)])
def test_boxes_follow_their_pixels_through_every_augmentation(tmp_path, channels, scale):
    crops = crops_of(tmp_path, channels, scale, flip_x=0.5, flip_y=0.5, transpose=0.5)
    for seed in range(10):
        pixels, targets = batch_of(crops, seed)
        assert pixels.shape == (3, channels, crops.canvas, crops.canvas)
        assert (targets[:, 1] == 0).sum() >= 5
        bright = pixels[:, 0] > 160
        for canvas, _, x1, y1, x2, y2 in np.rint(targets[:, :6]).astype(int):
            assert bright[canvas, y1 + 1 : max(y2 - 1, 0), x1 + 1 : max(x2 - 1, 0)].all()
            bright[canvas, y1:y2, x1:x2] = False
            pixels[canvas, 0, max(y1 - 1, 0) : y2 + 1, max(x1 - 1, 0) : x2 + 1] = 0
        unboxed = (pixels[:, 0] > 160).astype(np.uint8)
        assert not any(cv2.erode(each, np.ones((5, 5))).any() for each in unboxed)


def test_unscaled_crops_are_exact_copies(tmp_path):
    crops = crops_of(tmp_path, zoom=1, stretch=1, flip_x=0)
    pixels, targets = batch_of(crops, 0)
    assert set(np.unique(pixels)) <= {GROUND, EMPTY_GROUND, 255}
    np.testing.assert_array_equal(targets, np.rint(targets))


def test_images_without_objects_are_trained_on(tmp_path):
    crops = crops_of(tmp_path)
    assert any((batch_of(crops, seed)[0] == EMPTY_GROUND).mean() > 0.02 for seed in range(5))


def test_hard_negatives_are_shown_more_often(tmp_path):
    crops = crops_of(tmp_path, background=0.4)

    def share():
        return np.mean([(batch_of(crops, seed)[0] == EMPTY_GROUND).mean() for seed in range(30)])

    before = share()
    crops.hard_negatives = np.array([[2, 100, 80, 140, 120]], float)
    assert share() > before + 0.05


def test_a_worker_that_is_kept_sees_the_hard_negatives_of_later_epochs(tmp_path):
    crops = crops_of(tmp_path, background=0.4, epoch_views=40)
    options = {"batch_size": 2, "sampler": SeededSampler(crops, seed=0), "collate_fn": dict}
    kept = DataLoader(crops, num_workers=1, persistent_workers=True, **options)
    before = next(iter(kept))["inputs"]
    crops.hard_negatives = np.array([[2, 100, 80, 140, 120]], float)
    after, expected = (next(iter(each))["inputs"] for each in (kept, DataLoader(crops, **options)))
    assert after.equal(expected)
    assert not after.equal(before)


def test_wide_crops_give_each_object_more_ground(tmp_path):
    def objects(wide):
        crops = crops_of(tmp_path, canvas=256, wide=wide)
        return sum(len(fields_of(crops, seed)["bboxes_labels"]) for seed in range(10))

    assert objects(1) < 0.7 * objects(0)


def test_a_seed_alone_decides_a_batch(tmp_path):
    crops = crops_of(tmp_path)
    first, other, again = (batch_of(crops, seed)[0] for seed in (1, 2, 1))
    assert (first == again).all()
    assert (first != other).any()


def test_each_box_carries_the_turn_that_shaped_it(tmp_path):
    crops = crops_of(tmp_path, flip_y=0.5, transpose=0.5)
    fields = fields_of(crops, 0)
    targets, affines = fields["bboxes_labels"], fields["affines"]
    sizes = np.array([(40, 20), (20, 60), (50, 30)])
    turned = np.abs(np.einsum("nij,kj->nki", affines, sizes))
    is_whole = np.abs(turned - (targets[:, None, 4:6] - targets[:, None, 2:4])).max(2).min(1) < 0.01
    assert is_whole.mean() > 0.6
    assert {0, 1} == {int(turn[0, 0] == 0) for turn in affines[is_whole]}
    assert (affines < 0).any()


def test_rotated_boxes_follow_their_pixels_through_any_turn(tmp_path):
    corners = cv2.boxPoints(((150, 100), (60, 16), 25))
    image = np.full((200, 300), GROUND, np.uint8)
    cv2.fillConvexPoly(image, np.rint(16 * (corners - 0.5)).astype(int), 255, shift=4)
    cv2.imwrite(str(path := tmp_path / "a.png"), image)
    sample = Sample("a", path, 300, 200, (outlined("x", corners.ravel().tolist()),))
    source = ImageSet([sample], ("x",), ModelInput(1, scale=1), rotated=True)
    crops = PackedCrops(source, tmp_path / "cache", rotation=180, transpose=0.5, gain=1, gamma=1)
    for seed in range(5):
        pixels, targets = batch_of(crops, seed)
        drawn = np.zeros_like(pixels[:, 0])
        for row, shape in zip(targets, fields_of(crops, seed)["rotated_bboxes"], strict=False):
            whole = np.zeros_like(drawn[0])
            cv2.fillConvexPoly(
                whole, np.rint(16 * (corners_of(shape) - 0.5)).astype(int), 1, shift=4
            )
            x1, y1, x2, y2 = np.rint(row[2:6]).astype(int)
            drawn[int(row[0]), y1:y2, x1:x2] |= whole[y1:y2, x1:x2]
        bright = pixels[:, 0] > 100
        for canvas, _, x1, y1, x2, y2 in np.rint(targets[targets[:, 1] < 0]).astype(int):
            bright[canvas, y1:y2, x1:x2] = False
        assert (bright & (drawn > 0)).sum() / (bright | (drawn > 0)).sum() > 0.9


def test_small_objects_can_be_shown_more_often(tmp_path):
    def small_share(probabilities):
        crops = crops_of(tmp_path, zoom=1, stretch=1, small=30, small_odds=probabilities)
        targets = np.concatenate([batch_of(crops, seed)[1] for seed in range(10)])
        return (targets[:, 5] - targets[:, 3] == 20).mean()

    assert small_share(4) > small_share(1) + 0.15
