import json

import numpy as np
import pytest
import rasterio
import shapely
from builders import only_message, run, write, write_raster
from map_files import GRID, UTM, boxes_of, edit_layer, on_map, read_layer, write_layer, write_scene
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from shapely.affinity import rotate, translate

from sar_aircraft.errors import UserError
from sar_aircraft.evaluation.scores import score
from sar_aircraft.geo.georeference import Georeference
from sar_aircraft.imagery.scene_ref import SceneRef
from sar_aircraft.labels.formats import inspect_labels, read_labels, write_labels
from sar_aircraft.labels.ground import SceneMap
from sar_aircraft.labels.splits import make_splits
from sar_aircraft.results.result import SceneResult
from sar_aircraft.structures.boxes import Detections

BOXES = [(10, 10, 30, 20), (50, 12, 62, 40), (80, 60, 110, 75), (20, 70, 45, 90)]
WGS84 = "EPSG:4326"


def detected(image, out, names=("ship",) * 4):
    """What `detect` writes if it finds BOXES."""
    scene_map, boxes = SceneMap.of(image), np.array(BOXES, float)
    corners = boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
    points = np.concatenate([corners.mean(1, keepdims=True), corners], axis=1)
    on_land = scene_map.georeference
    places = [
        (on_land.at_sea_level() if name == "ship" else on_land).lonlat(each)
        for name, each in zip(names, points, strict=True)
    ]
    size, scores = scene_map.size.tolist(), np.array([0.9, 0.8, 0.7, 0.6])
    found = boxes, scores, np.arange(4), np.array(places)
    SceneResult(str(image), *size, tuple(names), *found, "", SceneRef(image)).save(out)
    return out


def proposals(root):
    (sample,) = read_labels(root).samples
    return [found.unreviewed for found in sample.objects]


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".shp"])
@pytest.mark.parametrize("crs", [UTM, WGS84, "EPSG:3857", "EPSG:3035"])
def test_polygons_in_any_crs_come_to_their_pixels(tmp_path, suffix, crs):
    write_scene(tmp_path / "images/port.tif")
    names = ["ship", "船", "ship", "Boeing737-800"]
    path = write_layer(tmp_path / f"truth{suffix}", on_map(BOXES, crs), crs, Class=names)
    for given in (tmp_path, path):
        (sample,) = read_labels(given).samples
        assert boxes_of(sample) == BOXES
        assert [o.name for o in sample.objects] == ["ship", "船", "ship", "Boeing737"]
        assert not any(o.outline or o.unreviewed for o in sample.objects)


def test_rotated_models_get_the_outline_and_parts_are_objects(tmp_path):
    write_scene(tmp_path / "a.tif")
    shapes = [
        rotate(shapely.box(30, 45, 70, 55), 30),
        shapely.union_all(shapely.box(*np.transpose(BOXES[:2]))),
    ]
    write_layer(tmp_path / "a.gpkg", on_map([*shapes, (110, 90, 130, 100)]), type="ship")
    (sample,) = read_labels(tmp_path, rotated=True).samples
    np.testing.assert_allclose(sample.rotated_boxes[0], (50, 50, 40, 10, np.pi / 6), atol=0.02)
    assert sorted(boxes_of(sample)[1:]) == [*BOXES[:2], (110, 90, 120, 100)]


def bent_scene(path):
    grid = [(c, r) for c in range(0, 121, 30) for r in range(0, 101, 25)]
    points = [
        GroundControlPoint(
            r, c, 15 + 1e-4 * (c + 0.002 * r * r + 3 * np.sin(c)), 45 - 1e-4 * (r + 0.2 * c)
        )
        for c, r in grid
    ]
    return write_raster(path, np.ones((100, 120), np.uint8), gcps=points, crs=WGS84)


def rpc_scene(path):
    """Heights of 0 and 200 m lie 12 px apart."""
    one, column, row = np.zeros((3, 20))
    one[0], column[[1, 3, 7]], row[[2, 4]] = 1, (1, 0.5, 0.02), (-1, 0.03)
    offsets = {"height_off": 200, "lat_off": 45, "long_off": 15, "line_off": 50, "samp_off": 60}
    scales = {"height_scale": 500, "lat_scale": 0.005, "long_scale": 0.008}
    scales |= {"line_scale": 50, "samp_scale": 60}
    terms = {"line_num_coeff": row, "samp_num_coeff": column}
    terms |= {"line_den_coeff": one, "samp_den_coeff": one}
    rpcs = RPC(**offsets, **scales, **{key: value.tolist() for key, value in terms.items()})
    return write_raster(path, np.ones((100, 120), np.uint8), rpcs=rpcs)


def scene_on_the_antimeridian(path):
    x, y = rasterio.warp.transform(WGS84, "EPSG:32660", [180], [50])
    grid = rasterio.Affine(2, 0, x[0] - 40, 0, -2, y[0])
    return write_scene(path, transform=grid, crs="EPSG:32660")


def scene_on_the_pole(path):
    return write_scene(path, transform=rasterio.Affine(2, 0, -140, 0, -2, 100), crs="EPSG:3031")


@pytest.mark.parametrize(
    "make", [write_scene, bent_scene, rpc_scene, scene_on_the_antimeridian, scene_on_the_pole]
)
def test_what_detect_wrote_comes_back_to_the_same_pixels_unreviewed(tmp_path, make):
    out = detected(make(tmp_path / "a.tif"), tmp_path / "found.gpkg", ("ship", "tank") * 2)
    shapes, columns = read_layer(out)
    columns["class"][0] = "buoy"  # It was placed at sea level, as a ship.
    write_layer(out, shapes, WGS84, "detections", **columns)
    (sample,) = read_labels(tmp_path).samples
    np.testing.assert_allclose(sample.boxes, BOXES, atol=0.15)
    assert sample.proposals == 4


def test_pixels_undo_lonlat_over_a_whole_swath():
    columns, rows = (each.ravel() for each in np.meshgrid(*[np.linspace(0, 25_000, 9)] * 2))
    places = np.column_stack([10 + columns * 5e-4 + (rows / 2e4) ** 2, 78 - rows * 1e-4])
    georeference = Georeference.from_places(np.column_stack([columns, rows]), places, "swath")
    points = np.random.default_rng(0).uniform(0, 25_000, (200, 2))
    back = SceneMap(georeference, 25_000, 25_000).pixels(georeference.lonlat(points))
    np.testing.assert_allclose(back, points, atol=0.01)


def test_only_what_was_moved_drawn_marked_or_enclosed_counts_as_reviewed(tmp_path):
    out = detected(write_scene(tmp_path / "a.tif"), tmp_path / "found.gpkg")
    shapes, columns = read_layer(out)
    write_layer(out, np.array([translate(s, 1e-4) for s in shapes]), WGS84, "detections", **columns)
    assert proposals(tmp_path) == [True] * 4  # The whole layer was shifted.
    shapes[0] = on_map([(10, 10, 34, 20)], WGS84)[0]
    columns["review"][1] = "Accepted"
    write_layer(out, shapes, WGS84, "detections", **columns)
    edit_layer(out, added=on_map([(100, 10, 110, 20)], WGS84))
    assert proposals(tmp_path) == [False, False, True, True, False]
    write_layer(out, on_map([(70, 50, 120, 100)], WGS84), WGS84, "reviewed")
    assert proposals(tmp_path) == [False, False, False, True, False]
    assert "3 reviewed objects lie outside" in read_labels(tmp_path).shown_notes()[1]


def test_output_without_a_review_column_is_unreviewed_too(tmp_path):
    shapes, columns = read_layer(detected(write_scene(tmp_path / "set/a.tif"), tmp_path / "a.gpkg"))
    del columns["review"]
    write_layer(tmp_path / "set/a.shp", shapes, WGS84, **columns)
    assert proposals(tmp_path / "set") == [True] * 4


@pytest.mark.parametrize("name", ["found.gpkg", "found.geojson", "train.json", "a.xml"])
def test_proposals_are_counted_and_named_and_cannot_be_trained_on(tmp_path, capsys, name):
    detected(write_scene(tmp_path / "a.tif"), tmp_path / name)
    assert run("data", "check", tmp_path, "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["boxes"], summary["unreviewed_by_image"]) == (4, {"a.tif": 4})
    assert "4 in a.tif" in summary["problems"][0]["message"]
    with pytest.raises(UserError, match=r"all 4 objects are a model's unreviewed .* HTML report"):
        make_splits(read_labels(tmp_path), 0)


def test_a_coco_file_counts_once_a_tool_drops_its_scores_or_its_owner_accepts_it(tmp_path):
    path = detected(write_scene(tmp_path / "a.tif"), tmp_path / "train.json")
    document = json.loads(path.read_text())
    del document["annotations"][1]["score"]
    write(path, json.dumps(document))
    assert proposals(tmp_path) == [True, False, True, True]
    for info in ({}, document["info"] | {"review": "accepted"}):
        write(path, json.dumps(document | {"info": info}))
        assert proposals(tmp_path) == [False] * 4


def reviewed_in_the_report(root):
    for name in "abc":
        write_scene(root / f"{name}.tif", transform=GRID @ GRID.translation(ord(name) * 200, 0))
    images = [{"id": n, "file_name": f"{name}.tif"} for n, name in enumerate("abc")]
    images[0]["hard_negatives"] = [[80, 60, 30, 15], [11, 10, 20, 10]]
    annotations = [
        {"image_id": 0, "bbox": [10, 10, 20, 10], "review": "accepted"},
        {"image_id": 0, "bbox": [50, 12, 12, 28], "review": "unreviewed", "score": 0.5},
        {"image_id": 1, "bbox": [50, 12, 12, 28], "review": "unreviewed", "score": 0.5},
    ]
    document = {
        "info": {"review_version": 1},
        "images": images,
        "categories": [{"id": 1, "name": "ship"}, {"id": 2, "name": "buoy"}],
        "annotations": [each | {"category_id": 1} for each in annotations],
    }
    write(root / "reviewed-labels.json", json.dumps(document))
    return read_labels(root)


def test_the_reports_labels_give_truth_negatives_and_ignored_regions(tmp_path):
    labels = reviewed_in_the_report(tmp_path)
    assert "2 images with nothing reviewed are not used: b.tif, c.tif" in labels.shown_notes()[1]
    (sample,) = make_splits(labels, 0)["train"].samples
    assert sample.hard_negatives == ((80, 60, 110, 75),)  # The other lies on the accepted ship.
    truth = sample.truth(labels.classes())
    # Neither finding a proposal, under any class, nor missing it changes a score.
    for count, classes in ((1, [0]), (2, [0, 0]), (2, [0, 1])):
        found = Detections(
            np.array(BOXES[:count], float), np.arange(1.0, count + 1), np.array(classes)
        )
        scores = score([truth], [found], labels.classes(), 0)
        assert (scores.objects.sum(), scores.precision, scores.recall) == (1, 1, 1)


@pytest.mark.parametrize("form", ["coco", "yolo"])
def test_converting_keeps_the_state_of_the_review(tmp_path, form):
    write_scene(tmp_path / "set/a.tif")
    states = ["accepted", "unreviewed", "rejected", "unreviewed"]
    write_layer(tmp_path / "set/reviewed.geojson", on_map(BOXES), name_="ship", review=states)
    write_layer(tmp_path / "set/reviewed_areas.shp", on_map([(0, 0, 120, 50)]), id=[1])
    write_labels(read_labels(tmp_path / "set"), tmp_path / "new", form)
    (sample,) = read_labels(tmp_path / "new").samples
    assert [o.unreviewed for o in sample.objects] == [False, False, True]
    assert sample.hard_negatives == (BOXES[2],)
    assert sample.reviewed_area.equals(shapely.box(0, 0, 120, 50))


def test_one_file_labels_many_scenes_and_a_scene_with_no_labels_is_not_background(tmp_path):
    for number in range(4):
        write_scene(tmp_path / f"{number}.tif", transform=GRID @ GRID.translation(120 * number, 0))
    path = write_layer(tmp_path / "all.gpkg", on_map([BOXES[0], (130, 5, 140, 9)]), name_="ship")
    found = {s.name: boxes_of(s) for s in read_labels(tmp_path).samples}
    assert found == {"0.tif": [BOXES[0]], "1.tif": [(10, 5, 20, 9)]}
    write_layer(path, on_map([(0, 0, 100, 100), (250, 0, 300, 50)]), layer="reviewed")
    trained = make_splits(read_labels(tmp_path), 0)
    assert {s.name for split in trained.values() for s in split.samples} == {"0.tif", "2.tif"}


def test_labels_of_one_date_never_go_to_another(tmp_path):
    write_scene(tmp_path / "may.tif")
    write_scene(tmp_path / "june.tif")
    path = write_layer(tmp_path / "ships.gpkg", on_map(BOXES[:2]), name_="ship")
    with pytest.raises(UserError, match=r"feature 1: lies in both .* attribute `image`"):
        read_labels(tmp_path)
    write_layer(path, on_map(BOXES[:2]), name_="ship", image=[r"C:\x\may.tif", None])
    write_layer(path, on_map([(0, 0, 120, 100)]), layer="reviewed")
    write_layer(tmp_path / "aoi.geojson", on_map([(0, 0, 99, 99)]), name="Harbour")
    assert {s.name: boxes_of(s) for s in read_labels(tmp_path).samples} == {"may.tif": BOXES[:2]}
    write_layer(tmp_path / "june_labels.shp", on_map(BOXES[3:]), name_="ship")
    june = read_labels(tmp_path).samples[0]
    assert (boxes_of(june), june.reviewed_area) == (BOXES[3:], None)


def test_a_decision_wins_over_the_same_proposal_in_another_file(tmp_path):
    shapes, _ = read_layer(detected(write_scene(tmp_path / "a.tif"), tmp_path / "found.gpkg"))
    write_layer(tmp_path / "reviewed.geojson", shapes[:1], WGS84, name_="ship", review="accepted")
    assert proposals(tmp_path) == [False, True, True, True]


@pytest.mark.parametrize(
    ("name", "shapes", "columns", "message"),
    [
        ("a.gpkg", BOXES, {"length": [1, 2, 3, 4]}, "has no attribute `class` .it has length"),
        ("a.gpkg", BOXES, {"name_": ["a", "b", None, "a"]}, "feature 3: its `class` is empty"),
        ("a.gpkg", BOXES, {"name_": "ship", "review": "acepted"}, "its review is 'acepted'"),
        ("a.gpkg", [shapely.Point(5, 5)], {"name_": "ship"}, "is no polygon"),
        ("a.gpkg", [(900, 0, 910, 9)], {"name_": "ship"}, "lies in none of the set's scenes"),
        ("a.shp", BOXES, {"name_": "ship"}, "a Shapefile needs its .prj"),
        ("a.geojson", BOXES, {"name_": "ship"}, "are not longitude and latitude"),
    ],
)
def test_faults_name_their_cause(tmp_path, name, shapes, columns, message):
    write_scene(tmp_path / "a.tif")
    path = write_layer(tmp_path / name, on_map(shapes), **columns)
    path.with_suffix(".prj").unlink(missing_ok=True)
    if name == "a.geojson":
        write(path, json.dumps(json.loads(path.read_text()) | {"crs": None}))
    with pytest.raises(UserError, match=message):
        read_labels(tmp_path)


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.geojson"])
def test_a_file_of_another_kind_is_refused(tmp_path, capsys, name):
    write_scene(tmp_path / "a.tif")
    write(tmp_path / name, "<OGRVRTDataSource></OGRVRTDataSource>")
    assert run("data", "convert", tmp_path, tmp_path.with_name("out"), "--to", "coco") == 1
    assert name in only_message(capsys)


def test_a_scene_without_georeferencing_is_named(tmp_path):
    write_raster(tmp_path / "a.tif", np.ones((9, 9), np.uint8))
    write_layer(tmp_path / "a.gpkg", on_map(BOXES), name_="ship")
    assert "a.tif: has no georeferencing" in inspect_labels(tmp_path).shown_notes()[0]


def test_a_map_beside_labels_of_another_format_is_named(tmp_path):
    reviewed_in_the_report(tmp_path)
    write_layer(tmp_path / "a.gpkg", on_map(BOXES), name_="ship")
    assert "a.gpkg: is not used, as the set has coco" in read_labels(tmp_path).shown_notes()[-1]


@pytest.mark.parametrize("name", ["not_reviewed", "To be reviewed", "un-reviewed areas"])
def test_ground_that_is_yet_to_be_reviewed_accepts_nothing(tmp_path, name):
    out = detected(write_scene(tmp_path / "a.tif"), tmp_path / "found.gpkg")
    write_layer(out, on_map([(0, 0, 120, 100)], WGS84), WGS84, name)
    assert proposals(tmp_path) == [True] * 4


def test_a_review_may_be_typed_as_people_say_it(tmp_path):
    write_scene(tmp_path / "a.tif")
    write_layer(
        tmp_path / "a.gpkg", on_map(BOXES), name_="ship", review=["Yes", "no", "reject", ""]
    )
    (sample,) = read_labels(tmp_path).samples
    assert (boxes_of(sample), list(sample.hard_negatives)) == (BOXES[::3], BOXES[1:3])


def test_an_area_that_was_reviewed_on_one_date_accepts_nothing_of_another(tmp_path):
    may, june = (
        detected(write_scene(tmp_path / f"{name}.tif"), tmp_path / f"{number}.gpkg")
        for number, name in enumerate(("may", "june"))
    )
    whole = on_map([(0, 0, 120, 100)], WGS84)

    def unreviewed():
        return {sample.name: sample.proposals for sample in read_labels(tmp_path).samples}

    areas = write_layer(tmp_path / "reviewed_areas.gpkg", whole, WGS84)
    with pytest.raises(UserError, match=r"lies in both .* attribute `image`"):
        unreviewed()
    write_layer(areas, whole, WGS84, image="may.tif")
    assert unreviewed() == {"may.tif": 0, "june.tif": 4}
    areas.unlink()
    write_layer(may, whole, WGS84, "reviewed")
    assert unreviewed() == {"may.tif": 0, "june.tif": 4}
    (tmp_path / "may.tif").unlink()
    with pytest.raises(UserError, match="the scene on which it was drawn"):
        unreviewed()
    assert len(read_labels(june).samples[0].objects) == 4
