import csv
import json

import numpy as np
import pytest
import rasterio
import shapely
from builders import (
    R3DET,
    ROTATED,
    only_message,
    run,
    scene_set,
    ship_scene,
    train,
    write,
    write_raster,
)

from sar_aircraft import Detector


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("rotated"), np.random.default_rng(0)
    data = scene_set(folder / "data", {f"s{number}": ship_scene(rng) for number in range(40)})
    options = ("train_dataloader.dataset.epoch_views=5000", "train_dataloader.dataset.rotation=30")
    assert train(ROTATED, data, folder, *options, "model_input.scale=1") == 0
    assert (
        run(
            "export",
            folder / "best.pth",
            "--out",
            folder / "m.onnx",
            "--int8",
            "--data",
            data,
            "--max-loss",
            0.1,
        )
        == 0
    )
    return folder


def test_it_learns_and_is_scored_by_rotated_overlap(trained, tmp_path):
    assert run("test", trained / "config.py", trained / "best.pth") == 0
    metrics = json.loads((trained / "test/metrics.json").read_text())
    assert metrics["rotated"]
    assert metrics["mAP50"] > 0.9

    results = json.loads((trained / "test/detections.json").read_text())
    upright = write(tmp_path / "u.json", json.dumps([r | {"rbox": []} for r in results]))
    peers = ("--peer", f"turned={trained / 'test/detections.json'}", "--peer", f"upright={upright}")
    assert (
        run("compare", *peers, "--rotated", "--data", trained / "data", "--work-dir", tmp_path) == 0
    )
    turned, upright = csv.DictReader((tmp_path / "table3.csv").read_text().splitlines())
    assert float(turned["mAP50"]) == pytest.approx(metrics["mAP50"], abs=1e-4)
    assert float(upright["mAP50"]) < 0.5

    listing = write(tmp_path / "some.txt", results[0]["file_name"])
    arguments = (trained / "config.py", trained / "best.pth", "--only", listing)
    assert run("test", *arguments, "--work-dir", tmp_path / "some") == 0
    assert json.loads((tmp_path / "some/metrics.json").read_text())["images"] == 1


def test_a_tiled_scene_goes_on_the_map_with_axes_and_lengths(trained, tmp_path):
    pixels, objects = ship_scene(np.random.default_rng(1), 480)
    grid = rasterio.Affine(2, 0, 500_000, 0, -2, 4_000_000)  # On its zone's meridian, north is up.
    scene = write_raster(tmp_path / "scene.tif", pixels, crs="EPSG:32650", transform=grid)
    outputs = [
        f"--out={tmp_path / f'found.{kind}'}"
        for kind in ("csv", "geojson", "gpkg", "json", "xml", "png", "html")
    ]
    assert run("detect", scene, "--model", trained / "m.onnx", "--tile", 256, *outputs) == 0

    rows = list(csv.DictReader((tmp_path / "found.csv").read_text().splitlines()))
    assert list(rows[0])[7:14] == ["lon", "lat", "cx", "cy", "w", "h", "angle_deg"]
    outlines = json.loads((tmp_path / "found.json").read_text())["annotations"]
    found = shapely.polygons([np.reshape(each["segmentation"], (4, 2)) for each in outlines])
    truth = shapely.polygons([np.reshape(each.outline, (4, 2)) for each in objects])[:, None]
    overlaps = shapely.area(shapely.intersection(truth, found)) / shapely.area(
        shapely.union(truth, found)
    )
    assert ((overlaps > 0.5).sum(1) == 1).mean() > 0.9
    assert len(found) < 1.1 * len(truth)
    features = json.loads((tmp_path / "found.geojson").read_text())["features"]
    for row, feature in zip(rows, features, strict=True):
        assert float(row["length_m"]) == pytest.approx(2 * float(row["w"]), rel=0.002)
        assert (float(row["axis_deg"]) - float(row["angle_deg"])) % 180 == pytest.approx(
            90, abs=0.05
        )
        outline = shapely.geometry.shape(feature["geometry"])
        square_metres = outline.area * 110_960 * 90_020  # A degree's length each way, at 36.14° N.
        assert square_metres == pytest.approx(4 * float(row["w"]) * float(row["h"]), rel=0.01)


def test_r3det_with_every_switch_trains_and_exports(trained, tmp_path):
    switches = ("model.bbox_head.refine=[0.005,0.01]", "model.backbone.deformable=1")
    assert train(R3DET, trained / "data", tmp_path, *switches) == 0
    assert run("export", tmp_path / "best.pth", "--out", tmp_path / "m.onnx") == 0
    pixels, _ = ship_scene(np.random.default_rng(1))
    ours, theirs = (
        Detector.load(tmp_path / name, backend).detect(pixels, min_score=0.001).rotated[:5]
        for name, backend in (("m.onnx", "openvino"), ("best.pth", "torch"))
    )
    assert len(ours) == 5
    np.testing.assert_allclose(ours, theirs, atol=0.1)


def test_upright_labels_are_refused(scenes, tmp_path, capsys):
    assert train(ROTATED, scenes, tmp_path) == 1
    assert "upright boxes only" in only_message(capsys)
