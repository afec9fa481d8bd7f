"""Objects over several dates, whose truth each test lays out itself."""

import csv
import json
import shutil
from collections import Counter
from dataclasses import replace
from itertools import chain

import cv2
import numpy as np
import pytest
from builders import only_message, run, write
from map_builders import GRID, on_map, picture_of, properties_in, rectangle_detector, write_scene
from playwright.sync_api import expect, sync_playwright
from product_builders import opera, safe, zipped
from rasterio import Affine

from sar_aircraft.changes import compare_dates
from sar_aircraft.results import writers

AREAS = {
    "type": "FeatureCollection",
    "features": [
        {"type": "Feature", "geometry": on_map(box).__geo_interface__, "properties": {"name": name}}
        for name, box in (("Quay", (0, 0, 300, 400)), ("Roads", (300, 0, 600, 400)))
    ],
}
PLATFORM, VISITOR, LATE = (500, 300), (100, 100), (100, 250)


def detected(path, corners, widths=None, size=(600, 400), **options):
    """The toy detector gives a box of 24 px a score of 0.62, and one of 20 px 0.6."""
    widths = widths or [24] * len(corners)
    boxes = [(x, y, x + width, y + 16) for (x, y), width in zip(corners, widths, strict=True)]
    return rectangle_detector().detect(write_scene(path, picture_of(boxes, *size)), **options)


@pytest.fixture
def stack(tmp_path):
    """The third date covers the quay and only the near half of the roads."""
    dates = [[PLATFORM], [PLATFORM, VISITOR], [VISITOR, LATE], [PLATFORM, LATE]]
    return [
        detected(
            tmp_path / f"scenes/port_2024-05-{day:02}.tif",
            corners,
            size=(450 if day == 13 else 600, 400),
            aoi=AREAS,
        )
        for day, corners in zip((1, 7, 13, 19), dates, strict=True)
    ]


@pytest.mark.parametrize(("threshold", "change"), [(0.61, "stayed"), (0.95, "left")])
def test_only_what_scores_near_the_threshold_keeps_an_object_there(threshold, change, tmp_path):
    before = detected(tmp_path / "a.tif", [VISITOR], min_score=0.61)
    after = detected(tmp_path / "b.tif", [VISITOR], [20], min_score=threshold)
    assert not len(after)
    assert tally(compare_dates(before, after)) == {change: 1}


def tally(changes):
    return Counter(row["change"] for row in changes.rows)


def rows_in(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("layout", ["one gpkg", "one geojson", "shuffled files"])
def test_objects_keep_their_id_and_each_date_has_its_counts(layout, stack, tmp_path, capsys):
    if layout == "shuffled files":
        files = [
            writers.write([stack[at]], tmp_path / f"{n}.gpkg")[0]
            for n, at in enumerate((2, 0, 3, 1))
        ]
    else:
        files = writers.write(stack, tmp_path / f"all.{layout.split()[1]}")
    assert run("changes", *files, f"--out={tmp_path}/o.csv", f"--out={tmp_path}/o.counts.csv") == 0
    keys = "id", "change", "area", "first_seen", "last_seen", "dates_seen", "days", "absent_after"
    assert sorted([row[key][:10] for key in keys] for row in rows_in(tmp_path / "o.csv")) == [
        ["1", "stayed", "Roads", "2024-05-01", "2024-05-19", "3", "18.0", ""],
        ["2", "came and w", "Quay", "2024-05-07", "2024-05-13", "2", "6.0", "2024-05-19"],
        ["3", "arrived", "Quay", "2024-05-13", "2024-05-19", "2", "6.0", ""],
    ]
    counts = rows_in(tmp_path / "o.counts.csv")
    assert [row["area"] for row in counts] == ["Quay"] * 4 + ["Roads"] * 4
    assert [row["count"] for row in counts] == list("01211101")
    assert [row["arrived"] + row["left"] for row in counts[:4]] == ["", "10", "10", "01"]
    assert [float(row["searched"]) for row in counts[4:]] == pytest.approx([1, 1, 0.5, 1], abs=0.01)
    assert "2024-05-13T00:00:00Z | 0 " in capsys.readouterr().out


def test_the_share_searched_is_of_the_whole_area(stack, tmp_path):
    again = detected(tmp_path / "2024-06-01.tif", [], size=(450, 400), aoi=AREAS)
    shares = [row["searched"] for row in compare_dates(stack[2], again).counts_by_date()]
    assert shares == pytest.approx([1, 1, 0.5, 0.5], abs=0.01)


def test_a_score_that_crosses_the_threshold_is_no_change(tmp_path):
    corners = [(50, 50), (150, 80), (250, 300), (400, 90)]
    widths = [24, 20, 20, 24], [20, 24, 20, 20], [24, 24, 20]
    paths = [tmp_path / f"{number}.gpkg" for number in range(3)]
    for path, some in zip(paths, widths, strict=True):
        detected(path.with_suffix(".tif"), corners[: len(some)], some, min_score=0.61).save(path)
    assert tally(compare_dates(*paths[:2])) == {"stayed": 3}
    changes = compare_dates(*paths)
    assert sorted((row["change"], row["dates_seen"]) for row in changes.rows) == [
        ("left", 2),
        *[("stayed", 3)] * 2,
    ]
    assert [row["count"] for row in changes.counts_by_date()] == [3, 3, 2]


def test_an_object_that_was_drawn_gets_its_area_and_edits_are_read_as_typed(stack, tmp_path):
    stack[1].save(path := tmp_path / "a.geojson")
    document = json.loads(path.read_bytes())
    for feature in document["features"]:
        feature["properties"]["review"] = {"Quay": "No", "Roads": "ok"}[
            feature["properties"]["area"]
        ]
    drawn = on_map((100, 250, 124, 266)).__geo_interface__
    document["features"] += [
        {"type": "Feature", "geometry": geometry, "properties": {"class": "Ship"}}
        for geometry in (drawn, None)
    ]
    changes = compare_dates(stack[0], write(path, json.dumps(document)))
    assert [(row["change"], row["area"]) for row in changes.rows] == [
        ("stayed", "Roads"),
        ("arrived", "Quay"),
    ]
    assert {row["class"] for row in changes.rows} == {"ship"}
    assert "feature 4: has no geometry" in changes.notes[0]


def test_a_table_that_a_spreadsheet_saved_with_semicolons_gives_the_same(stack, tmp_path):
    (path,) = writers.write(stack, tmp_path / "all.csv")
    expected = compare_dates(path, same_ground=True).rows
    text = path.read_text().replace(",", ";").replace(".", ",").replace(",tif", ".tif")
    write(path, f"\ufeffsep=;\r\n{text};;;\r\n")
    assert compare_dates(path, same_ground=True).rows == expected
    assert len(expected) == 4


def test_a_file_of_one_date_or_of_dates_with_no_time_is_refused(stack, tmp_path, capsys):
    stack[0].save(one := tmp_path / "one.gpkg")
    assert run("changes", one, "--out", tmp_path / "o.csv") == 1
    assert "holds one date only" in only_message(capsys)
    other = detected(tmp_path / "b.tif", [(20, 20), (200, 200)])
    undated = [
        replace(each, time=None, image=f"{n}.tif") for n, each in enumerate((stack[1], other))
    ]
    (several,) = writers.write(undated, tmp_path / "several.gpkg")
    assert run("changes", several, one, "--out", tmp_path / "o.csv") == 1
    assert "different objects on the same ground" in only_message(capsys)


def result_file(path, centres, lengths=40, name="ship"):
    """Squares at these places, which are in metres."""
    halves = np.broadcast_to(lengths, len(centres))[:, None] / 4
    boxes = np.hstack([np.divide(centres, 2) - halves, np.divide(centres, 2) + halves])
    features = [
        {"geometry": on_map(tuple(box)).__geo_interface__, "properties": {"class": name}}
        for box in boxes
    ]
    return write(path, json.dumps({"type": "FeatureCollection", "features": features}))


def compared(folder, before, after, **options):
    files = result_file(folder / "a.geojson", *before), result_file(folder / "b.geojson", *after)
    return compare_dates(*files, same_ground=True, **options)


def test_stands_that_fill_and_empty_give_no_shift(tmp_path):
    rng, stands = np.random.default_rng(0), np.array([(45.0 * n, 0) for n in range(12)])
    trials = [np.array([[1] * 5 + [0] * 7, [0] * 6 + [1] * 5 + [0]], bool)]
    for first, second in trials + [rng.random((2, 12)) < 0.5 for _ in range(30)]:
        counts = compared(tmp_path, [stands[first]], [stands[second]]).counts()[0]
        truth = (~first & second).sum(), (first & ~second).sum(), (first & second).sum()
        assert (counts["arrived"], counts["left"], counts["stayed"]) == truth


def test_a_full_apron_is_matched_across_a_shift_that_is_less_than_a_stand(tmp_path):
    stands = np.mgrid[0:600:75, 0:300:100].reshape(2, -1).T
    assert tally(compared(tmp_path, [stands], [stands + (20, -18)])) == {"stayed": 24}


@pytest.mark.parametrize(("error", "moved"), [((40, -30), 0), ((0, 0), 30)])
def test_the_fixed_ground_overrules_the_objects(error, moved, tmp_path):
    """Two objects cannot prove a shift, and five that moved together do not make one."""
    fields = cv2.resize(
        np.random.default_rng(0).uniform(20, 90, (40, 60)), (600, 400), None, 0, 0, 0
    )
    corners = np.array(
        [(220, 30), (310, 95), (420, 50), (250, 300), (505, 215)][: 5 if moved else 2]
    )
    dates = []
    for seed, offset, step in ((1, (0, 0), 0), (2, error, moved)):
        pixels = fields * np.sqrt(np.random.default_rng(seed).gamma(9, 1 / 9, fields.shape))
        pixels = pixels.clip(1, 120).astype(np.uint8)
        for x, y in corners + step:
            pixels[y : y + 16, x : x + 20] = 255
        scene = write_scene(tmp_path / f"{seed}.tif", pixels, Affine.translation(*offset) @ GRID)
        dates.append(rectangle_detector(name="aircraft").detect(scene))
    assert tally(compare_dates(*dates)) == ({"left": 5, "arrived": 5} if moved else {"stayed": 2})


def test_ships_swing_at_anchor_and_traffic_does_not(tmp_path):
    rng, anchors = np.random.default_rng(0), np.mgrid[0:6000:1200, 0:4000:1200].reshape(2, -1).T
    lengths = rng.uniform(100, 280, len(anchors))

    def riding(degrees):
        angles = np.radians(degrees + rng.normal(0, 12, len(anchors)))
        return (
            anchors
            + np.column_stack([np.cos(angles), np.sin(angles)]) * (lengths / 2 + 90)[:, None]
        )

    before, after = (riding(0), lengths), (riding(140)[3:], lengths[3:])
    assert tally(compared(tmp_path, before, after)) == {"stayed": 17, "left": 3}
    assert tally(compared(tmp_path, before, after, max_move=50)) == {"left": 20, "arrived": 17}
    others = anchors + rng.uniform(150, 300, anchors.shape) * rng.choice([-1, 1], anchors.shape)
    passing = compared(tmp_path, (anchors, lengths), (others, rng.permutation(lengths)))
    assert tally(passing)["stayed"] == 0
    assert "give --max-move" in passing.notes[-1]
    one = ([(0, 0)],), ([(150, 0)],)
    assert [tally(compared(tmp_path, *one, max_move=m))["stayed"] for m in (None, 200)] == [0, 1]


def test_ships_that_swing_together_do_not_shift_those_at_the_quay(tmp_path):
    rng, anchors = np.random.default_rng(0), np.mgrid[0:7000:900, 0:5000:900].reshape(2, -1).T
    lengths, quay = rng.uniform(90, 290, len(anchors)), [(-2000, 0), (-2000, 700)]

    def riding(degrees):
        angles = np.radians(degrees + rng.normal(0, 9, len(anchors)))
        steps = np.column_stack([np.cos(angles), np.sin(angles)]) * (lengths / 2 + 70)[:, None]
        return np.vstack([quay, anchors + steps]), np.r_[150, 200, lengths]

    changes = compared(tmp_path, riding(0), riding(70))
    assert not any("is shifted" in note for note in changes.notes)
    assert [row["moved_m"] for row in changes.rows[:2]] == [0, 0]
    assert tally(changes) == {"stayed": 50}


@pytest.mark.parametrize("make", [opera, lambda folder: zipped(safe(folder, lambda _: 357))])
def test_pictures_are_cut_from_products_also_after_a_move(make, tmp_path):
    (tmp_path / "work").mkdir()
    found = rectangle_detector().detect(make(tmp_path / "work"))
    for name, result in (("a", found), ("b", found[:0])):
        result.save(tmp_path / f"work/{name}.geojson")
    folder = (tmp_path / "work").rename(tmp_path / "moved")
    assert (
        run("changes", folder / "a.geojson", folder / "b.geojson", "--out", folder / "o.html") == 0
    )
    assert (folder / "o.html").read_text().count("<img") == 2 * len(found) > 0


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_the_page_shows_each_change_on_both_dates_and_fits_a_phone(stack, tmp_path):
    (path,) = writers.write(stack, tmp_path / "all.gpkg")
    scenes, out = (tmp_path / "scenes").rename(tmp_path / "archive"), tmp_path / "o.html"
    assert run("changes", path, "--out", out, "--out", tmp_path / "o.geojson") == 0
    assert "pictures are missing" in out.read_text()
    assert len(properties_in(tmp_path / "o.geojson")) == 3
    assert run("changes", path, "--out", out, "--scenes", scenes) == 0
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 390, "height": 700}, has_touch=True)
        page.goto(out.as_uri())
        assert page.locator("li > a").all_inner_texts() == [
            "ship 2 left",
            "ship 3 arrived",
            "ship 2 arrived",
        ]
        middles = page.locator("li img").evaluate_all(
            """images => images.map(image => {
              const pen = new OffscreenCanvas(128, 128).getContext("2d");
              pen.drawImage(image, 0, 0);
              return pen.getImageData(64, 64, 1, 1).data[0] > 200;
            })"""
        )
        assert middles == [True, False, False, True, False, True]
        says = page.locator("figcaption b").all_inner_texts()
        assert says == ["score 0.62" if there else "nothing" for there in middles]
        rights = page.locator("td").evaluate_all("t => t.map(c => c.getBoundingClientRect().right)")
        assert max(chain(rights, [page.evaluate("document.documentElement.scrollWidth")])) <= 390
        page.tap("#mark-3")
        expect(page.locator("li:target")).to_contain_text("ship 3 arrived")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#mark-3:target")).to_be_in_viewport()
