"""The augmentations that imitate other sensors and crowded water, and crops from several sets."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.datasets.test_packed_crops import batch_of, crops_of, fields_of

from sar_aircraft import rotated
from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.datasets.packed_crops import PackedCrops
from sar_aircraft.datasets.samplers.seeded import SampleRequest
from sar_aircraft.datasets.transforms.augment import decibel_curves
from sar_aircraft.datasets.transforms.orientation import fit_rotated
from sar_aircraft.datasets.transforms.speckle import speckled
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.labels.label_set import LabelledObject, Sample
from sar_aircraft.structures.boxes import box_sizes


def set_of(folder, name, count, paint=None):
    image = np.full((256, 256), 30, np.uint8)
    image[40:60, 40:80] = 255
    if paint:
        paint(image)
    cv2.imwrite(str(path := folder / f"{name}.png"), image)
    objects = (LabelledObject("x", (40, 40, 80, 60)),)
    samples = [Sample(f"{name}{n}", path, 256, 256, objects) for n in range(count)]
    return ImageSet(samples, ("x",), ModelInput(1, scale=1))


def test_a_small_set_gives_as_many_crops_as_a_large_one(tmp_path):
    crops = PackedCrops([set_of(tmp_path, "a", 1), set_of(tmp_path, "b", 20)], tmp_path)
    sets = np.concatenate([fields_of(crops, seed)["sets"] for seed in range(20)])
    assert sets.mean() == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("channels", [1, 3])
def test_crowds_add_objects_whose_boxes_hold_their_pixels(tmp_path, channels):
    counts = []
    for crowds in (0, 1):
        crops = crops_of(tmp_path, channels, crowds=crowds, context=(60, 64))
        batches = [batch_of(crops, seed) for seed in range(6)]
        counts.append(sum(len(targets) for _, targets in batches))
        for pixels, targets in batches:
            bright = pixels[:, 0] > 160
            for canvas, _, x1, y1, x2, y2 in np.rint(targets).astype(int):
                assert (pixels[canvas, 0, y1 + 1 : y2 - 1, x1 + 1 : max(x2 - 1, 0)] > 100).all()
                bright[canvas, y1:y2, x1:x2] = False
            assert bright.mean() < 0.01
    assert counts[1] > 2 * counts[0]


def test_zoom_keeps_objects_within_their_lengths(tmp_path):
    crops = PackedCrops(set_of(tmp_path, "a", 2), tmp_path, zoom=8, lengths=(20, 90), background=0)
    rows = np.concatenate([fields_of(crops, seed)["bboxes_labels"] for seed in range(20)])
    low, high = np.quantile(box_sizes(rows[:, 2:]).max(1), [0.1, 0.9])
    assert 19.9 < low < 25
    assert 50 < high <= 90


def test_cluttered_places_are_those_with_contrast_and_no_object(tmp_path):
    def town(image):
        image[192:224:16, 128:160] = image[193:224:16, 128:160] = 255

    crops = PackedCrops(set_of(tmp_path, "a", 1, town), tmp_path, canvas=64, cluttered=1)
    windows = crops.plain_windows(np.random.default_rng(0), 20)[2]
    assert (np.abs(windows[:, 1:] + 32 - (144, 208)) <= 32).all()


def test_simulated_land_is_background(tmp_path):
    cache = PackedCrops(set_of(tmp_path, "a", 1), tmp_path, simulated_land=2).cache
    assert (len(cache.sizes), len(cache.boxes)) == (3, 1)
    assert cache.rows(2, 0, 512).std() > 3


def test_simulated_ships_take_their_share_and_bring_their_true_sizes(tmp_path):
    simulated = {"scene": "sea", "images": 3, "share": 0.8}
    settings = {"canvas": 192, "zoom": 1, "stretch": 1, "context": (1, 2), "background": 0.01}
    crops = PackedCrops(set_of(tmp_path, "a", 1), tmp_path, simulated=simulated, **settings)
    targets = crops.__getitems__([SampleRequest.of(0, (0,), 0)] * 8)["data_samples"]
    is_simulated = targets["hulls"][:, 0] > 0
    assert 0.7 < is_simulated.float().mean() < 0.97
    assert not targets["affines"][is_simulated].any()
    known = crops.cache.hulls[:, 2]
    assert np.abs(targets["hulls"][is_simulated, :1].numpy() - known).min(1).max() < 1e-3


def test_a_decibel_curve_is_a_logarithm_under_a_scenes_gain():
    curves = decibel_curves(
        np.random.default_rng(0), np.tile(np.arange(256), (50, 1)), np.full(50, 20)
    )
    assert (np.diff(curves.astype(int)) >= 0).all()
    assert curves[:, 20].max() <= 51
    # Each doubling adds about as much, where a linear curve would add twice as much.
    steps = np.diff(curves[:, [16, 32, 64]].astype(float))
    assert np.median(steps[:, 1] / steps[:, 0]) == pytest.approx(1.1, abs=0.15)


@pytest.mark.parametrize("shape", [(50, 900, 1), (40, 40, 3)])
def test_speckle_roughens_flat_ground(shape):
    rng, flat = np.random.default_rng(0), np.full(shape, 20, np.uint8)
    crops = np.array([speckled(rng, flat) for _ in range(30)])
    assert crops.shape[1:] == shape
    assert 0.2 < np.median(crops.std((1, 2, 3)) / crops.mean((1, 2, 3))) < 0.55


@given(st.floats(-90, 90), st.floats(40, 90), st.floats(0.2, 0.4))
def test_a_fitted_rotated_box_has_the_labels_envelope_and_the_objects_axis(angle, length, breadth):
    shape = np.array([64, 64, length, length * breadth, np.radians(angle)])
    image, corners = np.full((128, 128), 20, np.uint8), rotated.corners_of(shape) - 0.5
    cv2.fillConvexPoly(image, np.rint(16 * corners).astype(np.int32), 220, shift=4)
    label = rotated.envelopes(shape)
    (fitted,) = fit_rotated(image, label[None])
    np.testing.assert_allclose(rotated.envelopes(fitted), label, atol=1e-6)
    assert rotated.ious(fitted, shape) > 0.65
