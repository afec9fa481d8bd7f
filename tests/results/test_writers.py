import csv
import json
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import shapely
from builders import write_raster
from PIL import Image
from pycocotools.coco import COCO
from pyogrio import list_layers, raw
from rasterio import Affine
from test_outputs import room_for

from sar_aircraft.errors import UserError
from sar_aircraft.imagery.scene_ref import SceneRef
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.results.result import SceneResult
from sar_aircraft.results.writers import pictures

HOSTILE = '=1+1</script><img src=x onerror="window.hit=1">'
BOXES = np.array([(10.0, 20, 50, 60), (100, 10, 160, 90), (170, 60, 200, 100)])


def places(west):
    centres = (BOXES[:, None, :2] + BOXES[:, None, 2:]) / 2
    points = np.concatenate([centres, BOXES[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]], axis=1)
    return np.dstack([(west + points[..., 0] / 1000 + 180) % 360 - 180, 50 - points[..., 1] / 1000])


@pytest.fixture
def result():
    image = np.random.default_rng(0).integers(5, 30, (100, 200), np.uint8)
    image[20:60, 10:50] = 255
    scores, labels = np.array([0.9, 0.6, 0.4], np.float32), np.array([0, 1, 0])
    classes = ("Boeing737", HOSTILE)
    return SceneResult(
        "机场.tif", 200, 100, classes, BOXES, scores, labels, places(10), "", SceneRef(image)
    )


def test_csv_has_the_fixed_columns_and_no_formula(result, tmp_path):
    result.save(path := tmp_path / "out.csv")
    header, first, second, _ = csv.reader(path.read_text(encoding="utf-8").splitlines())
    assert ",".join(header) == "image,class,score,x1,y1,x2,y2,lon,lat,length_m,width_m"
    assert ",".join(first[:9]) == "机场.tif,Boeing737,0.9,10.0,20.0,50.0,60.0,10.03,49.96"
    assert second[1] == f"'{HOSTILE}"


def test_coco_json_opens_in_pycocotools(result, tmp_path):
    result.save(tmp_path / "out.json")
    coco = COCO(tmp_path / "out.json")
    second = coco.anns[2]
    assert (second["bbox"], second["score"]) == ([100, 10, 60, 80], 0.6)
    assert coco.cats[second["category_id"]]["name"] == HOSTILE


def test_gaofen_xml_reads_back_with_the_challenges_spelling(result, tmp_path):
    result.save(path := tmp_path / "a.xml")
    write_raster(tmp_path / "a.tif", result.scene.source)
    assert "<name>Boeing737-800</name>" in path.read_text(encoding="utf-8")
    (sample,) = read_labels(tmp_path).splits["train"]
    assert [o.name for o in sample.objects] == result.names
    np.testing.assert_array_equal([o.box for o in sample.objects], BOXES)


@pytest.mark.parametrize(("west", "kind"), [(10, "Polygon"), (179.97, "MultiPolygon")])
def test_maps_hold_the_same_valid_polygons(result, west, kind, tmp_path):
    result = replace(result, places=places(west))
    result.save(tmp_path / "out.geojson")
    feature = json.loads((tmp_path / "out.geojson").read_bytes())["features"][0]
    outline = shapely.geometry.shape(feature["geometry"])
    assert (outline.geom_type, outline.area) == (kind, pytest.approx(0.04 * 0.04))
    assert all(part.exterior.is_ccw for part in shapely.get_parts(outline))
    assert -180 <= outline.bounds[0] < outline.bounds[2] <= 180

    result.save(tmp_path / "out.gpkg")
    meta, _, geometries, _ = raw.read(tmp_path / "out.gpkg", layer=0)
    assert list_layers(tmp_path / "out.gpkg")[:, 0].tolist() == [
        "detections",
        "reviewed",
        "footprints",
        "layer_styles",
    ]
    assert meta["fields"][-1] == "review"
    assert meta["crs"] == "EPSG:4326"
    assert shapely.from_wkb(geometries[0]).equals(outline)
    with closing(sqlite3.connect(tmp_path / "out.gpkg")) as database:
        assert database.execute("SELECT class, score FROM detections").fetchall()[1] == (
            HOSTILE,
            0.6,
        )


@pytest.mark.parametrize("suffix", ["csv", "json", "geojson", "gpkg", "xml", "png", "html"])
def test_finding_nothing_is_a_result_too(result, suffix, tmp_path):
    nothing = {key: getattr(result, key)[:0] for key in ("boxes", "scores", "labels", "places")}
    replace(result, **nothing).save(path := tmp_path / f"out.{suffix}")
    assert list(tmp_path.iterdir()) == [path]
    assert path.stat().st_size > 30


def test_a_failed_write_leaves_the_earlier_file(result, tmp_path):
    (path := tmp_path / "out.geojson").write_text("earlier")
    with pytest.raises(UserError, match="no georeferencing"):
        replace(result, places=None).save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("share", [0.1, 0.6, 0.9, 0.99])
@pytest.mark.parametrize("name", ["out.gpkg", "out.tif"])
def test_what_gdal_writes_to_a_full_disk_is_an_error(result, share, name, tmp_path):
    pixels = np.random.default_rng(0).integers(1, 99, (100, 200), np.uint8)
    grid = {"crs": "EPSG:32624", "transform": Affine(10, 0, 500_000, 0, -10, 3_300_000)}
    result = replace(result, scene=SceneRef(write_raster(tmp_path / "a.tif", pixels, **grid)))
    (tmp_path := tmp_path / "outputs").mkdir()
    result.save(path := tmp_path / name)
    whole = path.read_bytes()
    with room_for(int(share * len(whole))), pytest.raises(UserError, match="disk is full"):
        result.save(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [whole]


def test_pictures_show_the_boxes_and_their_objects(result, tmp_path):
    result.save(tmp_path / "out.png")
    assert Image.open(tmp_path / "out.png").getpixel((30, 60)) == (0xFF, 0x5A, 0x5F)
    first, _, at_the_edge = pictures.chips(result, 3)
    assert (first[22:90, 22:90] == 255).all()
    assert first[:15].max() < 100
    assert at_the_edge[50, -1] == 0 < at_the_edge[50, 50]
