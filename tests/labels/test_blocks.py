import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from builders import write_raster
from map_files import GRID, on_map, write_layer, write_scene
from shapely.affinity import affine_transform, translate

from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.datasets.packed_crops import PackedCrops
from sar_aircraft.datasets.samplers.seeded import SampleRequest
from sar_aircraft.datasets.statistics import choose_channels
from sar_aircraft.evaluation.results import coco_results, read_results
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.imagery.scene import Scene
from sar_aircraft.labels import blocks
from sar_aircraft.labels.audit.findings import seen_regions
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.labels.label_set import LabelledObject, LabelSet, Sample
from sar_aircraft.labels.splits import make_splits, members
from sar_aircraft.structures.boxes import Detections

SIDE = 2100
GREY = ModelInput(1, scale=1)


def random_boxes(seed, count=150, side=SIDE):
    corners = np.random.default_rng(seed).integers(0, side - 20, (count, 2))
    return np.hstack([corners, corners + (20, 12)])


@pytest.fixture(scope="module")
def pixels():
    """Its left is much brighter than its right, so that each block alone would get another gain."""
    speckle = np.random.default_rng(0).integers(1, 40, (SIDE, SIDE), np.uint16)
    return speckle * np.linspace(100, 10, SIDE).astype(np.uint16)


@pytest.fixture
def port(tmp_path, pixels):
    write_scene(tmp_path / "may.tif", pixels)
    write_layer(tmp_path / "may.gpkg", on_map(random_boxes(0)), name_="ship")
    return tmp_path


def ground(split, grids=None):
    """All that a split shows, in metres."""
    areas = []
    for sample in split.samples:
        grid = (grids or {}).get(sample.scene_name, GRID)
        areas.append(
            affine_transform(translate(sample.reviewed_area, *sample.origin), grid.to_shapely())
        )
    return shapely.union_all(areas)


def names(splits):
    return {name: [sample.name for sample in split.samples] for name, split in splits.items()}


def remembered(splits):
    return members({name: split.samples for name, split in splits.items()})


def test_one_scene_gives_three_splits_with_a_gap_and_each_object_once(port):
    splits = make_splits(read_labels(port), 0)
    train, val, test = (ground(splits[name]) for name in ("train", "val", "test"))
    assert min(train.distance(val), train.distance(test), val.distance(test)) > 2 * 23.9
    kept = {
        name: [
            tuple(np.add(o.box, sample.origin * 2))
            for sample in split.samples
            for o in sample.objects
            if not o.crowd
        ]
        for name, split in splits.items()
    }
    everything = np.array([box for some in kept.values() for box in some])
    nearest = np.abs(everything[:, None] - random_boxes(0)).max(2)
    assert nearest.min(1).max() <= 4
    assert len(set(nearest.argmin(1))) == len(everything) > 110
    assert min(len(kept["val"]), len(kept["test"])) >= 15


@pytest.mark.parametrize("tiled", [False, True])
def test_blocks_have_the_whole_scenes_gain_and_show_reviewed_ground_only(port, pixels, tiled):
    write_scene(port / "may.tif", pixels, tiled=tiled)
    area = shapely.Polygon([(100, 100), (2000, 300), (700, 1900)])
    write_layer(port / "may.gpkg", on_map([area]), layer="reviewed")
    with Scene(port / "may.tif", 1) as scene:
        whole = scene.read(0, 0, SIDE, SIDE)
    shown = np.zeros_like(whole)
    for split in make_splits(read_labels(port), 0).values():
        for sample in split.samples:
            (x, y), block = sample.origin, GREY.load(sample.source)
            np.copyto(shown[y : y + sample.height, x : x + sample.width], block, where=block > 0)
    rows, columns = (axis[::50] for axis in np.nonzero(shown))
    assert (shown[rows, columns] == whole[rows, columns]).all()
    assert shapely.contains_xy(area.buffer(2), columns, rows).all()
    assert np.count_nonzero(shown) > 0.7 * area.area


def test_two_dates_on_different_grids_share_no_ground_across_splits(port):
    turned = GRID @ GRID.translation(300, -100) @ GRID.rotation(20) @ GRID.scale(1.5)
    write_scene(port / "june.tif", np.ones((1300, 1300), np.uint8), turned)
    boxes = on_map(random_boxes(1, side=1300), transform=turned)
    write_layer(port / "june.gpkg", boxes, name_="ship")
    splits = make_splits(read_labels(port), 0)
    train, val, test = (ground(splits[n], {"june.tif": turned}) for n in ("train", "val", "test"))
    assert min(train.distance(val), train.distance(test), val.distance(test)) > 2 * 23.9
    assert {sample.scene_name for sample in splits["test"].samples} == {"may.tif", "june.tif"}


def test_a_checkpoint_finds_its_blocks_after_corrections_and_in_another_date(port):
    write_layer(port / "may.gpkg", on_map([(0, 0, 1200, SIDE)]), layer="reviewed")
    before = make_splits(read_labels(port), 0)
    write_layer(port / "may.gpkg", on_map(random_boxes(5, 400)), name_="ship")
    write_layer(port / "may.gpkg", on_map([(0, 0, SIDE, SIDE)]), layer="reviewed")
    resumed = names(make_splits(read_labels(port), 0, remembered(before)))
    assert {k: sorted(v) for k, v in resumed.items()} == {
        k: sorted(v) for k, v in names(before).items()
    }

    write_scene(port / "may.tif", np.ones((1050, 1050), np.uint8), coarse := GRID @ GRID.scale(2))
    after = make_splits(read_labels(port), 7, remembered(before), split_new=True)
    grounds = {name: ground(split, {"may.tif": coarse}) for name, split in after.items()}
    assert grounds["train"].buffer(1).contains(ground(before["train"]))
    assert ground(before["train"]).distance(grounds["test"] | grounds["val"]) > 2 * 23.9
    assert {*names(before)["test"]} < {*names(after)["test"]}


def test_a_scene_that_a_checkpoint_trained_on_whole_is_never_scored(port):
    labels = read_labels(port)
    splits = make_splits(labels, 0, members({"train": labels.samples}), split_new=True)
    assert names(splits) == {"train": ["may.tif"]}


def test_a_config_names_the_same_blocks(port):
    splits = make_splits(read_labels(port), 0)
    entry = {"classes": ["ship"], "model_input": {"channels": 1, "scale": 1}}
    images = ImageSet.from_config(str(port), "val", held_out=names(splits), **entry)
    assert images.splits == {name: split.samples for name, split in splits.items()}


def plain_set(root, sides):
    samples = []
    for number, side in enumerate(sides):
        noise = np.random.default_rng(number).integers(1, 255, (side, side), np.uint8)
        objects = tuple(
            LabelledObject("ship", tuple(b)) for b in random_boxes(number, 60, side).tolist()
        )
        path = write_raster(root / f"{number}.tif", noise)
        samples.append(Sample(path.name, path, side, side, objects))
    return LabelSet(root, "coco", {"train": samples})


def test_a_plain_scene_is_split_too_and_its_held_out_blocks_are_unseen(tmp_path):
    splits = make_splits(plain_set(tmp_path, [1024]), 0)
    assert "blocks of 1 image)" in str(splits["test"])
    assert not any(map(len, seen_regions(splits["train"].samples, splits["test"].samples)))


def test_ordinary_images_stay_whole(tmp_path):
    splits = make_splits(plain_set(tmp_path, [1024, 1100, 300]), 0)
    assert sorted(name for some in names(splits).values() for name in some) == [
        "0.tif",
        "1.tif",
        "2.tif",
    ]


def test_a_training_scene_too_large_to_load_is_read_in_parts(port, monkeypatch):
    monkeypatch.setattr(blocks, "_LARGEST_WHOLE_IMAGE", 2000**2)
    (scene,) = (labels := read_labels(port)).samples
    labels.splits["val"] = [replace(scene, name="other")]
    splits = make_splits(labels, 0)
    assert ground(splits["train"]).area == pytest.approx((2 * SIDE) ** 2, rel=1e-4)
    assert len(splits["train"].samples) > len(splits["val"].samples) == 1


def test_results_are_in_the_scenes_pixels_and_read_back_into_blocks(port):
    samples = make_splits(read_labels(port), 0)["test"].samples
    truths = [sample.truth(["ship"]) for sample in samples]
    found = [Detections(t.boxes, np.ones(len(t.boxes)), t.labels)[~t.crowd] for t in truths]
    records = coco_results(samples, found, ["ship"], {})
    assert {(r["image_id"], r["file_name"]) for r in records} == {(1, "may.tif")}
    corners = np.array([r["bbox"][:2] for r in records])
    assert np.abs(corners[:, None] - random_boxes(0)[:, :2]).max(2).min(1).max() <= 4
    (port / "results.json").write_text(json.dumps(records))
    for ours, read in zip(
        found, read_results(port / "results.json", samples, ["ship"], {})[0], strict=True
    ):
        np.testing.assert_allclose(read.boxes, ours.boxes)


def test_rejected_objects_are_shown_often_and_as_background(tmp_path):
    image = np.full((900, 900), 20, np.uint8)
    image[700:720, 700:720] = 255
    ship = LabelledObject("ship", (50, 50, 70, 70))
    sample = Sample("a", write_raster(tmp_path / "a.tif", image), 900, 900, (ship,))

    def bright_pixels(sample):
        crops = PackedCrops(ImageSet([sample], ("ship",), GREY), tmp_path, gain=1, gamma=1)
        batch = crops.__getitems__([SampleRequest.of(0, (1,), 0)] * 40)
        inputs, rows = batch["inputs"].numpy()[:, 0], batch["data_samples"]["bboxes_labels"]
        for canvas, _, x1, y1, x2, y2 in rows.int().tolist():
            assert inputs[canvas, y1:y2, x1:x2].max() < 255
        return (inputs == 255).sum()

    rejected = replace(sample, hard_negatives=((700, 700, 720, 720),))
    assert bright_pixels(rejected) > 20 * max(bright_pixels(sample), 200)


def test_chosen_bands_decide_the_channels(tmp_path):
    bands = np.random.default_rng(0).rayleigh(100, (2, 64, 64)).astype(np.uint16)
    samples = [Sample("a", write_raster(tmp_path / "a.tif", bands), 64, 64, ())]
    assert (
        choose_channels(samples),
        choose_channels([replace(s, bands="2") for s in samples]),
    ) == (3, 1)
