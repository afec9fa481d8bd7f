import shutil

import cv2
import numpy as np
import pytest
import shapely
from builders import FAST, scene_set, train
from map_files import GRID, on_map, write_layer, write_scene
from rasterio import Affine
from shapely.affinity import affine_transform, translate

from sar_aircraft.apis import prepare_config
from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.errors import UserError
from sar_aircraft.labels import joint_splits
from sar_aircraft.labels.class_names import respellings
from sar_aircraft.labels.label_set import LabelledObject


def splits_of(cfg):
    return [ImageSet.of(entry).splits for entry in cfg.train_dataloader.dataset.images]


def test_two_dates_of_a_port_hold_the_same_ground_out_and_share_a_class(tmp_path):
    grids = {"may": GRID, "june": GRID @ Affine.translation(170, -90)}
    for seed, ((date, grid), name) in enumerate(zip(grids.items(), ("ship", "Ship"), strict=True)):
        rng = np.random.default_rng(seed)
        (tmp_path / date).mkdir()
        pixels = rng.integers(1, 255, (2100, 2100), np.uint8)
        write_scene(tmp_path / date / "scene.tif", pixels, grid)
        corners = rng.integers(0, 2080, (150, 2))
        boxes = on_map(np.hstack([corners, corners + (20, 12)]), transform=grid)
        write_layer(tmp_path / date / "scene.gpkg", boxes, name_=name)
    cfg = prepare_config(FAST, [tmp_path / date for date in grids])
    assert cfg.data.classes == ["ship"]

    def ground(samples, grid):
        areas = [translate(sample.reviewed_area, *sample.origin) for sample in samples]
        return affine_transform(shapely.union_all(areas), grid.to_shapely())

    may, june = (
        {name: ground(samples, grid) for name, samples in splits.items()}
        for splits, grid in zip(splits_of(cfg), grids.values(), strict=True)
    )
    for ours, theirs in ((may, june), (june, may)):
        assert ours["train"].area > 0.4 * 4200**2
        for held in ("val", "test"):
            assert theirs[held].area > 0
            assert not ours["train"].intersects(theirs[held])


def speckled(number):
    rng = np.random.default_rng(number)
    pixels = cv2.GaussianBlur(rng.integers(1, 255, (128, 128), np.uint8), (3, 3), 0)
    return pixels, [LabelledObject("ship", (number, 9, number + 30, 40))]


def stems(samples):
    return {sample.image.stem for sample in samples}


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_an_image_in_two_sets_goes_to_one_split(suffix, tmp_path):
    first = scene_set(tmp_path / "a", {f"s{n}": speckled(n) for n in range(10)})
    second = scene_set(tmp_path / "b", {f"s{n}{suffix}": speckled(n) for n in range(30)})
    ours, theirs = splits_of(prepare_config(FAST, [first, second]))
    for name in ("train", "val", "test"):
        assert stems(ours[name]) <= stems(theirs[name])
    assert sum(map(len, theirs.values())) == 30


def test_conflicting_own_splits_lose_training_images_and_resume(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(joint_splits, "MOST_PIXELS", 0)  # As for large sets.
    scenes = {f"s{n}": speckled(n) for n in range(6)}
    first = scene_set(tmp_path / "a", scenes, train=["s0", "s1", "s2"], val=["s3"])
    second = scene_set(tmp_path / "b", scenes, train=["s3", "s4"], val=["s0"], test=["s5"])
    ours, theirs = splits_of(prepare_config(FAST, [first, second]))
    assert (stems(ours["train"]), stems(theirs["train"])) == ({"s1", "s2"}, {"s4"})

    for epochs, resume in ((1, []), (2, ["--resume"])):
        assert (
            train(FAST, first, tmp_path / "run", epochs=epochs, flags=["--data", second, *resume])
            == 0
        )
        assert "less 1 that another set holds out" in capsys.readouterr().out
    shutil.rmtree(second)
    scene_set(second, scenes, train=["s3"], val=["s4"])
    with pytest.raises(UserError, match="another set holds its ground out"):
        prepare_config(FAST, [first, second])


def test_only_other_sets_spellings_are_merged():
    assert respellings({"Oil_Tanker", "tug"}, ["oil tanker", "ship"]) == {
        "Oil_Tanker": "oil tanker"
    }
    assert respellings({"ship", "Ship"}, ["ship"]) == {}
    assert respellings({"+"}, ["-"]) == {}
