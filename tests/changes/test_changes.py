import csv
import json
from collections import Counter

import numpy as np
import pytest
import shapely
from builders import only_message, run, write
from hypothesis import given
from hypothesis import strategies as st
from map_builders import GRID, on_map, picture_of, properties_in, rectangle_detector, write_scene
from pyogrio import raw
from rasterio import Affine

from sar_aircraft.changes import compare_dates
from sar_aircraft.changes.matching import Objects, match
from sar_aircraft.changes.shifts import Shift, find_shift
from sar_aircraft.results import writers

NAME = "=<b>ship"
STAYING = [(220, 30), (310, 95), (420, 50), (250, 300), (505, 215)]
BEFORE = [*STAYING, (350, 200), (60, 100)]
AFTER = [*STAYING, (440, 330), (540, 120), (700, 100)]
EXPECTED = {"stayed": 5, "left": 1, "arrived": 2, "not covered": 2}


def detected(path, corners, left=0, error=(0, 0), side=20, **options):
    """A scene that starts `left` pixels further east, and is misplaced by `error` metres."""
    boxes = [(x - left, y, x - left + side, y + side - 4) for x, y in corners]
    grid = Affine.translation(*error) @ GRID @ Affine.translation(left, 0)
    scene = write_scene(path, picture_of(boxes), grid)
    return rectangle_detector(name=NAME).detect(scene, **options)


@pytest.fixture
def dates(tmp_path):
    return detected(tmp_path / "a.tif", BEFORE), detected(tmp_path / "b.tif", AFTER, 150, (60, -45))


def saved(dates, tmp_path, suffix):
    paths = [tmp_path / f"{name}.{suffix}" for name in ("before", "after")]
    for date, path in zip(dates, paths, strict=True):
        date.save(path)
    return paths


def tally(changes):
    return Counter(row["change"] for row in changes.rows)


@pytest.mark.parametrize("suffix", ["gpkg", "geojson"])
def test_every_output_has_the_changes_despite_a_shift(suffix, dates, tmp_path, capsys):
    outputs = [f"--out={tmp_path}/out.{each}" for each in ("csv", "geojson", "gpkg", "html")]
    assert run("changes", *saved(dates, tmp_path, suffix), *outputs) == 0
    printed = capsys.readouterr().out
    assert [cell.strip() for cell in printed.splitlines()[2].split("|")[2:-1]] == list("2152")
    assert "+60.0 m east and -45.0 m north" in printed
    rows = properties_in(tmp_path / "out.geojson")
    assert Counter(row["change"] for row in rows) == EXPECTED
    (left,) = (row for row in rows if row["change"] == "left")
    assert (
        on_map((350, 200, 370, 216)).centroid.distance(shapely.Point(left["lon"], left["lat"]))
        < 1e-6
    )
    assert (left["length_m"], left["width_m"]) == pytest.approx((40, 32), abs=0.05)
    table = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert {row["class"] for row in table} == {f"'{NAME}"}
    assert Counter(raw.read(tmp_path / "out.gpkg", layer="changes")[3][0]) == EXPECTED
    page = (tmp_path / "out.html").read_text()
    assert (page.count("&lt;b&gt;ship: arrived"), page.count(NAME)) == (2, 0)


def test_a_date_with_nothing_found_still_covers_its_ground(dates, tmp_path):
    paths = saved((dates[0], detected(tmp_path / "c.tif", [], 150)), tmp_path, "gpkg")
    assert tally(compare_dates(*paths)) == {"left": 6, "not covered": 1}
    assert tally(compare_dates(*paths[::-1])) == {"arrived": 6, "not covered": 1}
    assert (
        run("changes", paths[1], paths[1], f"--out={tmp_path}/a.html", f"--out={tmp_path}/a.gpkg")
        == 0
    )


def test_excluded_ground_is_neither_and_areas_are_counted_apart(tmp_path):
    areas = [on_map((0, 0, 400, 400)), on_map((400, 0, 600, 400)), on_map((0, 380, 20, 400))]
    before = detected(tmp_path / "a.tif", BEFORE, aoi=areas)
    after = detected(tmp_path / "b.tif", AFTER[:-1], aoi=areas, exclude=on_map((0, 0, 150, 150)))
    assert [list(row.values()) for row in compare_dates(before, after).counts()] == [
        ["area 1", NAME, 0, 1, 3, 1],
        ["area 2", NAME, 2, 0, 2, 0],
        ["area 3", "", 0, 0, 0, 0],
        ["all", "all", 2, 1, 5, 1],
    ]


def test_an_object_of_another_size_in_the_same_place_is_another_object(tmp_path):
    small, large = (
        detected(tmp_path / "a.tif", [(110, 110)]),
        detected(tmp_path / "b.tif", [(100, 100)], side=40),
    )
    assert tally(compare_dates(small, large)) == {"left": 1, "arrived": 1}


def as_released(path):
    """The first release wrote neither footprints nor the sizes of upright boxes."""
    if path.suffix == ".csv":
        lines = [line.rsplit(",", 2)[0] for line in path.read_text().splitlines()]
        return write(path, "\n".join(lines))
    document = json.loads(path.read_bytes())
    del document["footprints"]
    return write(path, json.dumps(document))


@pytest.mark.parametrize("suffix", ["csv", "geojson"])
def test_without_footprints_nothing_is_said_to_have_arrived_or_left(suffix, dates, tmp_path):
    paths = [*map(as_released, saved(dates, tmp_path, suffix))]
    changes = compare_dates(*paths)
    assert tally(changes) == {"stayed": 5, "unknown": 5}
    assert {row["class"] for row in changes.rows} == {NAME}
    assert changes.rows[0]["length_m"] == pytest.approx(40, abs=0.1)
    assert "--same-ground" in changes.notes[-1]
    assert tally(compare_dates(*paths, same_ground=True)) == {"stayed": 5, "left": 2, "arrived": 3}
    assert tally(compare_dates(paths[0], dates[1]))["left"] == 1


def test_corrections_count(dates, tmp_path):
    before, after = saved(dates, tmp_path, "geojson")
    document = json.loads(before.read_bytes())
    gone = on_map((350, 200, 370, 216)).centroid
    for feature in document["features"]:
        if shapely.geometry.shape(feature["geometry"]).contains(gone):
            feature["properties"]["review"] = "rejected"
    drawn = on_map((441, 329, 460, 347)).__geo_interface__
    document["features"].append(
        {"type": "Feature", "geometry": drawn, "properties": {"class": "tug"}}
    )
    write(before, json.dumps(document))
    assert tally(compare_dates(before, after)) == {"stayed": 6, "arrived": 1, "not covered": 2}


def test_scenes_of_one_date_may_overlap_and_have_their_own_shifts(tmp_path):
    far = [(x + 5000, y) for x, y in STAYING]
    before = [
        detected(tmp_path / f"{n}.tif", c, x)
        for n, c, x in (("a", STAYING, 0), ("b", STAYING, 100), ("c", far, 5000))
    ]
    after = [
        detected(tmp_path / "d.tif", STAYING, 0, (50, 0)),
        detected(tmp_path / "e.tif", far, 5000, (0, -70)),
    ]
    paths = [writers.write(each, tmp_path / f"{len(each)}.gpkg")[0] for each in (before, after)]
    assert tally(compare_dates(*paths)) == {"stayed": 10}


def objects_at(metres, lon=179.999):
    places = np.divide(metres, (111_319.5, 110_574.3)) + (lon, 0)
    return Objects((places + 180) % 360 - 180, np.tile((40.0, 36.0), (len(places), 1)))


@given(st.integers(0, 999), st.floats(-200, 200), st.floats(-200, 200))
def test_a_shift_is_found_though_half_of_the_objects_changed(seed, east, north):
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, 2000, (45, 2))
    later = points[15:] + (east, north) + rng.normal(0, 1.5, (30, 2))
    shift = find_shift(objects_at(points[:30]), objects_at(later), 300, Shift())
    assert shift[:2] == pytest.approx((east, north), abs=3)


def test_unrelated_objects_and_a_row_moved_along_give_no_shift():
    rng = np.random.default_rng(0)
    found = [
        find_shift(*map(objects_at, rng.uniform(0, 1000, (2, 40, 2))), 300, Shift())
        for _ in range(100)
    ]
    assert sum(np.hypot(*shift[:2]) > 10 for shift in found) <= 2
    stands = np.array([(50.0 * number, 0) for number in range(9)])
    before, after = objects_at(stands[:-1]), objects_at(stands[1:])
    assert find_shift(before, after, 300, Shift())[:2] == pytest.approx((0, 0), abs=0.01)
    assert match(before, after).tolist() == [-1, *range(7)]


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("x.csv", "image,class,score,x1,y1,x2,y2\n", "lacks the columns"),
        ("x.csv", 'class,lon,lat\nship,"1,5",2\n', "with a decimal point"),
        ("x.json", "{}", "no result with places"),
        ("x.geojson", shapely.to_geojson(shapely.Point(1, 2)), "polygons with a class"),
        ("x.gpkg", "", "not a readable"),
    ],
)
def test_other_files_get_one_message(name, content, says, dates, tmp_path, capsys):
    before, _ = saved(dates, tmp_path, "geojson")
    assert run("changes", before, write(tmp_path / name, content), f"--out={tmp_path}/o.csv") == 1
    assert says in only_message(capsys)


def test_other_ground_a_later_format_and_replacing_an_input_are_refused(dates, tmp_path, capsys):
    before, after = saved((dates[0], detected(tmp_path / "c.tif", [], 9000)), tmp_path, "geojson")
    assert run("changes", before, after, "--out", tmp_path / "o.csv") == 1
    assert "no common ground" in only_message(capsys)
    assert run("changes", before, before, "--out", before) == 1
    assert "one of the inputs" in only_message(capsys)
    write(after, after.read_text().replace('"version": 1', '"version": 2'))
    assert run("changes", before, after, "--out", tmp_path / "o.csv") == 1
    assert "later release" in only_message(capsys)


def test_a_boat_that_was_drawn_beside_another_is_no_repeat_of_it(tmp_path):
    def boat(east, properties):
        outline = shapely.box(3 + east, 0, 3.0001 + east, 0.001)
        return {"type": "Feature", "geometry": outline.__geo_interface__, "properties": properties}

    found, drawn = boat(0, {"class": "ship", "image": "a.tif"}), boat(0.00011, {"Class": "ship"})
    for name, features in (("a", [found]), ("b", [found, drawn])):
        document = {"type": "FeatureCollection", "features": features}
        (tmp_path / f"{name}.geojson").write_text(json.dumps(document))
    changes = compare_dates(tmp_path / "a.geojson", tmp_path / "b.geojson", same_ground=True)
    assert [row["change"] for row in changes.rows] == ["stayed", "arrived"]
