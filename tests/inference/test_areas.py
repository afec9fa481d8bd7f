"""--aoi and --exclude, against a full scan of the same scene."""

import csv
import json

import numpy as np
import pytest
import shapely
from builders import only_message, run, write, write_raster
from map_builders import (
    GRID,
    UTM,
    on_map,
    picture_of,
    properties_in,
    rectangle_detector,
    write_areas,
    write_scene,
)
from map_files import edit_layer
from PIL import Image
from pyogrio import raw
from rasterio import Affine, warp
from rasterio.control import GroundControlPoint

from sar_aircraft import Detector
from sar_aircraft.errors import UserError
from sar_aircraft.imagery import scene as scene_module
from sar_aircraft.imagery.raster import FileRaster
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.results.writers import pictures

BOXES = [(40, 40, 80, 50), (190, 90, 220, 130), (400, 300, 420, 330), (500, 50, 530, 70)]
AREAS = {"=north": (0, 0, 210, 200), "码头": (350, 250, 450, 350), "berth": (30, 30, 90, 60)}


@pytest.fixture
def scene(tmp_path):
    return write_scene(tmp_path / "scenes/a.tif", picture_of(BOXES))


@pytest.fixture
def detect(monkeypatch):
    monkeypatch.setattr(Detector, "load", lambda *_: rectangle_detector())
    return lambda *arguments: run("detect", *arguments, "--model", "ship")


def boxes_in(result):
    return sorted(map(tuple, result.boxes.round(6).tolist()))


@pytest.mark.parametrize(
    ("name", "crs"),
    [
        ("a.kml", "EPSG:4326"),
        ("a.gpkg", "EPSG:3857"),
        ("a.shp", UTM),
        ("a.geojson", "EPSG:4326"),
        ("b.geojson", UTM),
    ],
)
def test_each_object_gets_the_smallest_area_that_holds_its_centre(name, crs, scene, tmp_path):
    found = rectangle_detector().detect(scene, aoi=write_areas(tmp_path / name, AREAS, crs))
    named = {(row["x1"], row["y1"], row["x2"], row["y2"]): row["area"] for row in found}
    assert named == {BOXES[0]: "berth", BOXES[1]: "=north", BOXES[2]: "码头"}


@pytest.mark.parametrize(("scale", "channels"), [(1, 1), (0.5, 3), (0.37, 1), (1.5, 1)])
@pytest.mark.parametrize("layout", [{}, {"tiled": True, "blockxsize": 64, "blockysize": 64}])
def test_an_area_gives_the_full_scans_boxes_and_reads_little(
    scale, channels, layout, tmp_path, monkeypatch
):
    monkeypatch.setattr(scene_module, "_WHOLE_PIXELS", 0)
    monkeypatch.setattr(scene_module, "_STRIP_PIXELS", 200_000)
    boxes = [(x, y, x + 31, y + 23) for x in range(7, 2960, 97) for y in range(5, 2480, 89)]
    path = write_scene(tmp_path / "a.tif", picture_of(boxes, 3001, 2503), **layout)
    area = shapely.Point(1500, 1400).buffer(200) - shapely.box(1450, 1350, 1560, 1450)
    area |= shapely.box(2800, 2300, 3200, 2700)
    whole = rectangle_detector(scale, channels=channels).detect(path)
    expected = whole[shapely.contains_xy(area, *((whole.boxes[:, :2] + whole.boxes[:, 2:]) / 2).T)]

    read, windows = FileRaster.read, []
    monkeypatch.setattr(FileRaster, "read", lambda *a: windows.append(a[1:5]) or read(*a))
    scene_module.Scene(path, 1)
    for_the_gain = len(windows)
    found = rectangle_detector(scale, channels=channels).detect(path, aoi=on_map(area))
    assert len(found) > 10
    np.testing.assert_allclose(boxes_in(found), boxes_in(expected), atol=1e-6)
    assert sum(w * h for *_, w, h in windows[2 * for_the_gain :]) < 0.35 * 3001 * 2503


def test_pictures_of_a_large_scene_show_what_was_read(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "_PNG_SIDE", 1000)
    path = write_scene(tmp_path / "a.tif", picture_of([(1500, 1200, 1540, 1230)], 2200, 2000))
    found = rectangle_detector().detect(path, aoi=on_map((1400, 1100, 1600, 1300)))
    found.save(tmp_path / "a.png")
    left, top, right, bottom = pictures.view_of(found, 1000)
    picture = Image.open(tmp_path / "a.png")
    assert picture.size == (right - left, bottom - top)
    assert picture.getpixel((1520 - left, 1215 - top)) == (255, 255, 255)
    assert picture.getpixel((1520 - left, 1230 - top)) == (0xFF, 0x5A, 0x5F)


def test_the_footprint_is_the_valid_ground_that_was_searched(tmp_path):
    image = picture_of([])
    image[:, :100] = 0
    path = write_scene(tmp_path / "a.tif", image)
    hole = (300, 100, 400, 200)
    found = rectangle_detector().detect(path, aoi=on_map((0, 0, 500, 900)), exclude=on_map(hole))
    found.save(tmp_path / "out.gpkg")
    meta, _, (stored,), values = raw.read(tmp_path / "out.gpkg", layer="footprints")
    expected = on_map(shapely.box(100, 0, 500, 400) - shapely.box(*hole))
    assert (shapely.from_wkb(stored) ^ expected).area < 0.015 * expected.area
    row = dict(zip(meta["fields"], (column[0] for column in values), strict=True))
    assert (row["area"], row["model"], row["version"]) == ("area 1", "toy", 1)


@pytest.mark.parametrize("placed_by", ["grid", "degrees", "control points"])
def test_an_area_across_the_antimeridian(placed_by, tmp_path):
    x, y = (each[0] for each in warp.transform("EPSG:4326", "EPSG:32660", [180], [52]))
    grid, crs = Affine(2, 0, x - 400, 0, -2, y), "EPSG:32660"
    if placed_by != "grid":
        grid, crs = Affine(3e-5, 0, 179.994, 0, -1.85e-5, 52), "EPSG:4326"
    path = write_scene(tmp_path / "a.tif", picture_of(BOXES), grid, crs)
    if placed_by == "control points":
        corners = [(column, row) for column in (0, 300, 600) for row in (0, 200, 400)]
        points = [GroundControlPoint(r, c, *(grid @ (c, r))) for c, r in corners]
        write_raster(path, picture_of(BOXES), crs=crs, gcps=points)
    area = on_map((150, 80, 450, 350), grid=grid, scene_crs=crs)
    found = rectangle_detector().detect(path, aoi=area)
    assert boxes_in(found) == BOXES[1:3]
    (footprint,) = found.footprints.values()
    assert (footprint.bounds[0], footprint.bounds[2]) == (-180, 180)
    assert footprint.area == pytest.approx(area.area, rel=0.01)


def test_land_is_left_out_but_not_the_shore_or_a_lake(tmp_path):
    """The scene runs from the North Sea over Holland to the IJsselmeer, at about 50 m a pixel."""
    grid = Affine(0.00074, 0, 4.4, 0, -0.00045, 52.8)
    places = {"sea": 4.5, "beach": 4.655, "inland": 4.9, "lake": 5.3}
    corners = [[round(each) for each in ~grid @ (lon, 52.75)] for lon in places.values()]
    boxes = [(x - 3, y - 3, x + 3, y + 3) for x, y in corners]
    path = write_scene(tmp_path / "a.tif", picture_of(boxes, 1400, 200), grid, "EPSG:4326")
    found = rectangle_detector().detect(path, exclude="land", resolution=50)
    assert sorted(found["lon"]) == pytest.approx([4.5, 4.655, 5.3], abs=0.001)
    sahara = write_scene(
        tmp_path / "b.tif", picture_of([]), Affine.translation(5, -30) @ grid, 4326
    )
    with pytest.raises(UserError, match="wholly in the excluded ground"):
        rectangle_detector().detect(sahara, exclude="land")


def test_counts_tell_an_empty_area_from_one_that_was_not_searched(scene, detect, tmp_path, capsys):
    more = {"empty": (250, 0, 350, 100), "edge": (450, 0, 750, 100), "far": (9e3, 0, 9e3 + 50, 50)}
    areas = write_areas(tmp_path / "areas.gpkg", AREAS | more, field="Site")
    write_scene(scene.with_name("b.tif"), picture_of(BOXES), GRID @ Affine.translation(0, 5000))
    outputs = ("--out", tmp_path / "a.csv", "--out", tmp_path / "a.geojson")
    assert detect(scene.parent, "--aoi", areas, *outputs) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "misses this scene" in next(line for line in lines if "b.tif" in line)
    assert lines[-7:-1] == [
        *("  =north: 1 ship", "  码头: 1 ship", "  berth: 1 ship", "  empty: nothing"),
        "  edge: 1 ship (50% of it was searched)",
        "  far: not searched, as no scene has ground to search in it",
    ]
    table = list(csv.DictReader((tmp_path / "a.csv").read_text(encoding="utf-8").splitlines()))
    assert ",".join(table[0]) == "image,class,score,x1,y1,x2,y2,lon,lat,length_m,width_m,area"
    assert {row["area"] for row in table} == {"'=north", "码头", "berth", "edge"}
    assert {row["review"] for row in properties_in(tmp_path / "a.geojson")} == {"unreviewed"}


def test_a_resumed_job_keeps_its_ground_unless_the_area_changed(scene, detect, tmp_path, capsys):
    write(scene.with_name("bad.tif"), "broken")
    out, areas = tmp_path / "a.geojson", tmp_path / "areas.geojson"
    command = (scene.parent, "--aoi", areas, "--out", out, "--out", tmp_path / "a.html")
    write_areas(areas, AREAS)
    assert detect(*command) == 1
    first = out.read_bytes()
    assert detect(*command) == 1
    assert "1 scenes were taken" in capsys.readouterr().out
    assert out.read_bytes() == first
    page = (tmp_path / "a.html").read_text(encoding="utf-8")
    assert '"model":"ship","notice":"A toy.","threshold":0.3,"failures":[["bad.tif"' in page
    write_areas(areas, {"other": (490, 0, 600, 100)})
    detect(*command)
    assert [row["area"] for row in properties_in(out)] == ["other"]


@pytest.mark.parametrize("many", [False, True])
@pytest.mark.parametrize("area", [(700, 0, 800, 100), (0, 0, 90, 90)], ids=["beside", "no data"])
def test_an_area_that_misses_is_never_nothing_found(area, many, detect, tmp_path, capsys):
    image = picture_of([])
    image[:, :100] = 0
    scene = write_scene(tmp_path / "scenes/a.tif", image)
    areas = write_areas(tmp_path / "areas.geojson", {"a": area})
    assert detect(scene.parent if many else scene, "--aoi", areas, "--out", tmp_path / "a.csv") == 1
    said = "".join(capsys.readouterr())
    assert "not searched" in said
    assert "found" not in said.lower()
    assert not (tmp_path / "a.csv").exists()


def in_metres(path):
    write_areas(path, AREAS, UTM)
    path.with_suffix(".prj").unlink()


@pytest.mark.parametrize(
    ("name", "make", "says"),
    [
        ("a.geojson", lambda path: None, "no such file"),
        ("a.geojson", lambda path: write(path, "{"), "not valid JSON"),
        ("a.geojson", lambda path: write(path, "[1]"), "is not GeoJSON"),
        ("a.json", lambda path: write(path, shapely.to_geojson(shapely.Point(1, 2))), "no polygon"),
        ("a.gpkg", lambda path: write(path, "<OGRVRTDataSource/>"), "not a readable .gpkg"),
        ("a.kml", lambda path: write(path, "<kml>"), "is not KML"),
        ("a.dxf", lambda path: write(path, "0"), "expected a .gpkg"),
        ("a.shp", in_metres, "needs its .prj"),
        ("a.gpkg", lambda path: [write_areas(path, AREAS, layer=n) for n in "xy"], "a.gpkg:x"),
    ],
)
def test_a_bad_area_file_gets_one_message(name, make, says, scene, detect, tmp_path, capsys):
    make(tmp_path / name)
    assert detect(scene, "--exclude", tmp_path / name, "--out", tmp_path / "out.csv") == 1
    assert says in only_message(capsys)


def test_a_layer_can_be_named_and_a_crossed_outline_is_mended(scene, tmp_path):
    write_areas(tmp_path / "a.gpkg", AREAS, layer="first")
    crossed = shapely.Polygon([(0, 0), (600, 120), (600, 0), (0, 120)])
    write_areas(tmp_path / "a.gpkg", {"x": crossed}, layer="second")
    found = rectangle_detector().detect(scene, aoi=f"{tmp_path}/a.gpkg:second")
    assert boxes_in(found) == [BOXES[0], BOXES[3]]


def test_an_area_needs_georeferencing():
    with pytest.raises(UserError, match="no georeferencing"):
        rectangle_detector().detect(
            picture_of(BOXES), exclude=json.loads(shapely.to_geojson(on_map(BOXES[0])))
        )


def test_sizes_come_from_the_file_or_the_resolution(tmp_path):
    image, detector = picture_of([(40, 40, 80, 50)]), rectangle_detector()
    path = write_scene(tmp_path / "a.tif", image, GRID @ Affine.scale(0.5, 5))

    def size(source, **options):
        (row,) = detector.detect(source, **options)
        return row.get("length_m"), row.get("width_m")

    assert size(path) == pytest.approx((100, 40), rel=0.06)
    assert size(path, resolution=3) == size(image, resolution=3) == (120, 30)
    assert size(image) == (None, None)


def searched_areas(path):
    images = json.loads(path.read_text())["images"]
    return [shapely.geometry.shape(image["searched_area"]) for image in images]


def test_labels_record_the_searched_pixels_also_after_a_resume(scene, detect, tmp_path):
    (bad := scene.with_name("b.tif")).write_bytes(b"cut")
    hole = (60, 100, 100, 150)
    flags = "--aoi", write_areas(tmp_path / "a.geojson", AREAS), "--out", tmp_path / "out.json"
    flags += "--exclude", write_areas(tmp_path / "b.geojson", {"": hole})
    assert detect(scene.parent, *flags) == 1
    bad.write_bytes(scene.read_bytes())
    assert detect(scene.parent, *flags) == 0
    expected = shapely.union_all([shapely.box(*box) for box in AREAS.values()]) - shapely.box(*hole)
    resumed, fresh = searched_areas(tmp_path / "out.json")
    assert resumed == fresh
    assert fresh.geom_type == "MultiPolygon"
    assert (fresh ^ expected).area < 0.001 * expected.area

    assert detect(scene, "--out", tmp_path / "out.json") == 0
    assert "searched_area" not in (tmp_path / "out.json").read_text()


def test_the_searched_area_loses_the_areas_that_are_filtered_out(scene, tmp_path):
    found = rectangle_detector().detect(scene, aoi=write_areas(tmp_path / "a.geojson", AREAS))
    found.filter(areas="=north").save(tmp_path / "out.json")
    (area,) = searched_areas(tmp_path / "out.json")
    expected = shapely.box(*AREAS["=north"]) - shapely.box(*AREAS["berth"])
    assert (area ^ expected).area < 0.001 * expected.area


def test_an_output_never_replaces_the_geopackage_whose_layer_is_the_area(scene, detect, tmp_path):
    out = tmp_path / "out.gpkg"
    assert detect(scene, "--out", out) == 0
    before = out.read_bytes()
    assert detect(scene, "--aoi", f"{out}:footprints", "--out", out) == 1
    assert out.read_bytes() == before


@pytest.mark.parametrize("suffix", [".json", ".geojson", ".gpkg"])
@pytest.mark.parametrize("is_limited", [True, False])
def test_ground_that_was_not_searched_is_not_taught(suffix, is_limited, scene, tmp_path):
    aoi = write_areas(tmp_path / "a.geojson", AREAS) if is_limited else None
    rectangle_detector().detect(scene, aoi=aoi).save(path := scene.with_name(f"train{suffix}"))
    (sample,) = read_labels(scene.parent).samples
    assert not sample.is_reviewed

    if suffix == ".gpkg":
        edit_layer(path, added=[on_map((100, 20, 120, 30), "EPSG:4326")])
    else:
        document = json.loads(path.read_bytes())
        first = document.get("annotations", [None])[0] or document["features"][0]["properties"]
        first["review"] = "accepted"
        write(path, json.dumps(document))
    (sample,) = read_labels(scene.parent).samples
    assert sample.proposals == len(sample.objects) - 1 > 0
    if is_limited:
        expected = shapely.union_all([shapely.box(*box) for box in AREAS.values()])
        assert (sample.reviewed_area ^ expected).area < 0.01 * expected.area
    else:
        assert sample.reviewed_area is None


def test_an_infinite_corner_is_refused(scene, tmp_path):
    ring = [[500000, 0], [float("inf"), 0], [500000, 100], [500000, 0]]
    crs = {"properties": {"name": "EPSG:32633"}}
    area = {"type": "Polygon", "coordinates": [ring], "crs": crs}
    with pytest.raises(UserError, match="cannot be turned into longitude and latitude"):
        rectangle_detector().detect(scene, aoi=write(tmp_path / "a.geojson", json.dumps(area)))
