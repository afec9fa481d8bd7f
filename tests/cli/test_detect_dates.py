"""What `detect` says and writes for scenes of several dates and frames."""

import csv
import io
import json
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import shapely
from builders import run, write_raster
from map_builders import GRID, picture_of, rectangle_detector, write_areas, write_scene
from map_files import edit_layer, read_layer, write_layer
from product_builders import SHIPS, safe, sea, zipped
from rasterio import Affine, features, warp
from rasterio.control import GroundControlPoint

from sar_aircraft import Detector
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.products import find_products
from sar_aircraft.inference.journal import Journal
from sar_aircraft.labels.formats import read_labels

WGS84 = "EPSG:4326"


@pytest.fixture
def detect(monkeypatch, capsys):
    monkeypatch.setattr(Detector, "load", lambda *_: rectangle_detector())

    def detect(*arguments, status=0):
        assert run("detect", *arguments, "--model", "ship") == status
        return capsys.readouterr().out

    return detect


def frame(path, corners, left=0):
    boxes = [(x - left, y, x - left + 20, y + 16) for x, y in corners if 0 <= x - left < 600]
    return write_scene(path, picture_of(boxes), GRID @ Affine.translation(left, 0))


@pytest.mark.parametrize("names", [("a", "b"), ("a_20240501T052600", "b_20240501T052625")])
def test_overlapping_frames_count_an_object_once(names, detect, tmp_path):
    for name, left in zip(names, (0, 400), strict=True):
        frame(tmp_path / f"pass/{name}.tif", [(50, 50), (450, 90), (590, 200), (900, 30)], left)
    areas = write_areas(tmp_path / "areas.geojson", {"Anchorage": (0, 0, 1000, 400)})
    said = detect(tmp_path / "pass", "--aoi", areas, "--out", tmp_path / "out.csv")
    assert "  Anchorage: 4 ship\n" in said
    assert "counted once: 2." in said


@pytest.mark.parametrize(
    "names", [("2024-05-01", "2024-05-13"), ("june", "may")], ids=["dated", "undated"]
)
def test_dates_are_counted_apart(names, detect, tmp_path):
    frame(tmp_path / f"port/{names[0]}.tif", [(50, 50), (150, 90), (250, 90)])
    frame(tmp_path / f"port/{names[1]}.tif", [(50, 50), (300, 300)])
    areas = write_areas(tmp_path / "areas.geojson", {"Anchorage": (0, 0, 600, 400)})
    lines = detect(tmp_path / "port", "--aoi", areas, "--out", tmp_path / "o.csv").splitlines()
    assert [line.startswith(name) for line, name in zip(lines[-5::2], names, strict=False)] == [
        1,
        1,
    ]
    assert lines[-4:-1:2] == ["  Anchorage: 3 ship", "  Anchorage: 2 ship"]
    assert ("not summed" if "may" in names else "on 2 dates") in lines[-1]


def test_the_time_is_in_every_table_also_after_a_resume(detect, tmp_path):
    frame(tmp_path / "port/a.tif", [(50, 50)])
    (broken := tmp_path / "port/b.tif").write_text("no image")
    command = tmp_path / "port", "--time=2024-05-01 07:26+02:00", f"--out={tmp_path}/o.csv"
    detect(*command, status=1)
    broken.unlink()
    assert "earlier run" in detect(*command, f"--out={tmp_path}/o.gpkg")
    (row,) = csv.DictReader((tmp_path / "o.csv").read_text().splitlines())
    assert (
        [row["time"]]
        == ["2024-05-01T05:26:00Z"]
        == list(read_layer(tmp_path / "o.gpkg")[1]["time"])
    )


def test_a_resumed_result_has_each_ships_own_size(tmp_path):
    scene = frame(tmp_path / "a.tif", [(50, 50)])
    found = replace(rectangle_detector().detect(scene), hulls=np.array([[(12.0, -16), (4, 3)]]))
    journal, (product,) = Journal(tmp_path / "progress", {}), find_products([scene])
    journal.put(product, found)
    row = journal.get(product)[0]
    assert (row["length_m"], row["width_m"]) == pytest.approx((40, 10), abs=0.1)


def test_what_fell_just_under_the_threshold_is_kept_apart_and_is_no_label(detect, tmp_path):
    scene = write_scene(tmp_path / "a.tif", picture_of([(10, 10, 70, 30), (100, 10, 120, 30)]))
    detect(scene, "--min-score", 0.7, "--out", out := tmp_path / "a.geojson")
    document = json.loads(out.read_bytes())
    scores = [[f["properties"]["score"] for f in document[k]] for k in ("features", "candidates")]
    assert scores == [[0.8], [0.6]]
    detect(scene, "--min-score", 0.7, "--out", tmp_path / "a.gpkg")
    labels = read_labels(tmp_path)
    assert (len(labels.samples[0].objects), len(labels.shown_notes())) == (1, 1)


def test_a_scene_that_one_output_cannot_take_is_still_counted(detect, tmp_path):
    scene = write_raster(tmp_path / "a.tif", picture_of([(10, 10, 30, 30)]))
    said = detect(scene, f"--out={tmp_path}/o.csv", f"--out={tmp_path}/o.geojson", status=1)
    assert "Found 1 ship." in said


def test_a_name_that_the_terminal_cannot_show_is_escaped(detect, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", screen := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    detect(frame(tmp_path / "港口.tif", [(50, 50)]), "--out", tmp_path / "o.csv")
    assert rb"\u6e2f\u53e3.tif: 1 found" in screen.buffer.getvalue()
    assert "港口.tif" in (tmp_path / "o.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_new_geopackage_gets_no_edits_that_a_gis_left_for_the_old(is_deleted, detect, tmp_path):
    scene, out = frame(tmp_path / "a.tif", [(50, 50), (150, 50)]), tmp_path / "o.gpkg"
    detect(scene, "--out", out)
    with closing(sqlite3.connect(out, isolation_level=None)) as gis:
        gis.executescript("PRAGMA journal_mode=WAL; DELETE FROM detections")
        if is_deleted:
            out.unlink()
        detect(scene, "--out", out, *["--overwrite"] * (not is_deleted))
        assert [path.name for path in tmp_path.glob("o.*")] == ["o.gpkg"]
    assert len(read_layer(out)[0]) == 2


def bright_objects(picture):
    """Their outlines in WGS 84, as someone would draw them over the picture."""
    with rasterio.open(picture) as file:
        is_bright = features.sieve((file.read(1) > 128).astype(np.uint8), 30)
        shapes = features.shapes(is_bright, is_bright, transform=file.transform)
        drawn = [shapely.geometry.shape(warp.transform_geom(file.crs, WGS84, s)) for s, _ in shapes]
    return sorted(drawn, key=lambda shape: shape.centroid.x)


def test_the_picture_lies_under_the_boxes_of_a_product_with_high_ground(detect, tmp_path):
    product = zipped(safe(tmp_path, heights=lambda column: 357))
    detect(product, f"--out={tmp_path}/o.gpkg", f"--out={tmp_path}/o.tif")
    boxes = sorted(read_layer(tmp_path / "o.gpkg")[0], key=lambda shape: shape.centroid.x)
    for box, ship in zip(boxes, bright_objects(tmp_path / "o.tif"), strict=True):
        assert box.bounds == pytest.approx(ship.bounds, abs=1e-4)
    assert detect(tmp_path, f"--out={tmp_path}/again.csv").count(" found;") == 1


@pytest.fixture
def hilly(detect, tmp_path):
    """A Sentinel-1 image whose control points lie on high ground, 510 m from sea level."""
    points = [
        GroundControlPoint(y, x, (10 * x + 510) / 111_319.5, -y * 9.04e-5, 357)
        for x in (0, 48, 96, 144)
        for y in (0, 56, 112)
    ]
    with rasterio.open(
        write_raster(scene := tmp_path / "a.tiff", sea(), gcps=points, crs=WGS84), "r+"
    ) as file:
        file.update_tags(TIFFTAG_IMAGEDESCRIPTION="Sentinel-1A IW GRD")
    detect(scene, f"--out={tmp_path}/map.gpkg", f"--out={tmp_path}/picture.tif")
    return tmp_path


@pytest.mark.parametrize("name", ["ship", "platform"])
def test_labels_drawn_on_the_picture_return_to_their_pixels(name, hilly):
    edit_layer(hilly / "map.gpkg", slice(0), bright_objects(hilly / "picture.tif"), name)
    (sample,) = read_labels(hilly).samples
    np.testing.assert_allclose((sample.boxes[:, :2] + sample.boxes[:, 2:]) / 2, SHIPS + 0.5, atol=1)


def test_boxes_dragged_onto_the_scene_as_a_gis_places_it_are_an_error(hilly):
    shapes, columns = read_layer(hilly / "map.gpkg")
    shapes[0] = shapely.affinity.translate(shapes[0], 510 / 111_319.5)
    write_layer(hilly / "map.gpkg", shapes, WGS84, "detections", **columns)
    with pytest.raises(UserError, match=r"feature 1: was moved off its object .* picture\.tif"):
        read_labels(hilly)


def test_an_exclusion_that_touches_no_scene_is_named(detect, tmp_path):
    far = write_areas(tmp_path / "far.geojson", {"far": (5000, 0, 5100, 100)})
    said = detect(frame(tmp_path / "a.tif", []), "--exclude", far, "--out", tmp_path / "o.csv")
    assert "far.geojson: touches none of the ground" in said
