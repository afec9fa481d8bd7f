"""The HTML report, used in Chromium as an analyst would use it."""

import csv
import io
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely
from map_builders import GRID, on_map, picture_of, rectangle_detector, write_areas, write_scene
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from pycocotools.coco import COCO

from sar_aircraft.changes import compare_dates
from sar_aircraft.imagery.scene_ref import SceneRef
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.results.result import SceneResult
from sar_aircraft.results.writers.report import RunInfo, content, write_html

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")

HOSTILE = '=1+1</script>REPORT_STYLE,<img src=x onerror="window.hit=1">'
BOXES = np.array([(10.0, 20, 50, 60), (100, 10, 160, 90), (170, 60, 200, 100)])


def scene_of(image, boxes, scores, labels=None, name="机场.png", west=None):
    places = None
    if west is not None:
        centres = (boxes[:, None, :2] + boxes[:, None, 2:]) / 2
        points = np.concatenate([centres, boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]], axis=1)
        lons = (west + points[..., 0] / 1000 + 180) % 360 - 180
        places = np.dstack([lons, 50 - points[..., 1] / 1000])
    labels = np.zeros(len(boxes), int) if labels is None else np.array(labels)
    arrays = boxes, np.array(scores, np.float32), labels, places
    classes = ("Boeing737", HOSTILE)
    return SceneResult(name, *image.shape[::-1], classes, *arrays, "", SceneRef(image))


@pytest.fixture
def result():
    """Its second object lies across the antimeridian."""
    image = np.random.default_rng(0).integers(5, 30, (100, 200), np.uint8)
    return scene_of(image, BOXES, [0.9, 0.8699, 0.4], [0, 1, 0], west=179.88)


@pytest.fixture
def crowd(result):
    boxes = np.array([(x, y, x + 8.0, y + 8) for x in range(0, 200, 10) for y in range(0, 70, 10)])
    return scene_of(result.scene.source, boxes, np.linspace(0.99, 0.3, len(boxes)))


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    """Every test also checks that no script failed or was injected, and nothing was fetched."""
    with browser.new_context(viewport={"width": 1100, "height": 700}) as context:
        page, requests, errors = context.new_page(), [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors
        assert page.evaluate("window.hit") is None
        assert all(url.startswith(("data:", "blob:")) or url.endswith(".html") for url in requests)


@pytest.fixture
def show(page, tmp_path):
    def show(*results, name="report.html", **options):
        write_html(results, tmp_path / name, **options)
        page.goto((tmp_path / name).as_uri())

    return show


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def state(page, name):
    return page.evaluate(f"import('report/main.js').then(({{review}}) => review.{name})")


def states(page):
    return page.locator(".chip").evaluate_all("chips => chips.map(chip => chip.dataset.review)")


def counts(page):
    return page.locator("#counts td:not(:first-child)").all_text_contents()


def download(page, kind):
    if not page.is_visible("#downloads"):
        page.click("[popovertarget=downloads]")
    with page.expect_download() as started:
        page.click(f"#{kind}")
    return started.value


def downloaded(page, kind):
    return download(page, kind).path().read_text(encoding="utf-8")


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_the_run_is_described_and_names_stay_text(page, show, result):
    run = RunInfo(HOSTILE, f"Weak: {HOSTILE}", 0.3471, {"b.tif": HOSTILE})
    show(result, replace(result, image=HOSTILE), run=run)
    assert page.inner_text("#run") == f"6 objects in 2 scenes · model {HOSTILE} · threshold 0.347"
    assert page.inner_text("#notice") == f"Weak: {HOSTILE}"
    assert page.inner_text("#failures li") == f"b.tif: {HOSTILE}"
    assert page.locator("#scene option").last.text_content() == f"{HOSTILE} (3)"

    show(scene_of(result.scene.source, BOXES[:0], []), run=run)
    assert page.inner_text("#shown") == "Nothing was found with a score of 0.347 or more."
    assert "lowest score" not in page.inner_text("body").lower()
    press(page, "jar1cu")
    assert downloaded(page, "csv").strip() == "image,class,score,x1,y1,x2,y2,review"
    assert page.is_disabled("#geojson")


def test_counts_captions_and_details_follow_the_filters(page, show, result):
    show(result, replace(result, image="b.png"))
    captions = ["0.40 Boeing737", f"0.86 {HOSTILE}", "0.90 Boeing737"]
    assert page.locator(".caption").all_text_contents() == captions
    assert counts(page) == ["2", "4", "1", "2", "3", "6"]
    page.locator(".chip").first.click()
    assert "lon -179.935, lat 49.92" in page.inner_text("#selected")
    page.fill("#score", "0.86")
    assert page.locator(".caption").all_text_contents() == captions[1:]
    assert "lon" not in page.inner_text("#selected")
    page.locator("#types input").first.uncheck()
    assert counts(page) == ["hidden", "hidden", "1", "2", "1", "2"]

    page.click(".chip")
    page.select_option("#scene", index=1)
    assert "lon" not in page.inner_text("#selected")
    page.goto("about:blank")
    page.go_back()
    assert page.input_value("#scene") == state(page, "scene.name") + " (3)" == "b.png (3)"
    assert page.locator(".chip").count() == int(counts(page)[-2])


def test_review_by_keyboard_goes_least_certain_first_and_can_be_undone(page, show, result):
    show(result, replace(result, image="b.png", scores=result.scores - 0.1))
    press(page, "r")
    assert states(page) == ["unreviewed"] * 3
    press(page, "r1")
    assert states(page) == ["rejected", "accepted", "unreviewed"]
    assert page.inner_text(".chip[aria-current=true]") == "0.90 Boeing737"
    assert counts(page) == ["2", "4", "0", "1", "2", "5"]
    press(page, ["n", "Control+z"])
    assert page.inner_text("#headline") == f"0.86 {HOSTILE} · unreviewed"
    assert page.input_value("#scene") == "机场.png (3)"
    press(page, "kc")
    assert states(page) == ["unreviewed"] * 3

    page.select_option("#scope", "all")
    press(page, "k")
    assert page.inner_text("#headline") == "0.30 Boeing737 · unreviewed"
    assert page.input_value("#scene") == "b.png (3)"


def test_decisions_survive_a_reload_and_stay_with_their_report(page, show, result):
    show(result)
    other_tab = page.context.new_page()
    other_tab.goto(page.url)
    press(page, "jr1")
    expect(other_tab.locator("#progress")).to_have_text("1 accepted · 1 rejected · 1 unreviewed")
    page.reload()
    assert states(page) == ["rejected", "accepted", "unreviewed"]
    assert page.locator(".caption").nth(1).inner_text() == "0.86 Boeing737"
    assert not page.is_visible("#unsaved")
    show(replace(result, boxes=BOXES - 1))
    assert states(page) == ["unreviewed"] * 3


def test_the_page_says_so_if_the_browser_refuses_storage(page, show, result):
    page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw Error() }})")
    show(result)
    assert page.is_visible("#unsaved")
    press(page, "jr")
    assert len(rows_of(downloaded(page, "csv"))) == 2


class WithArea(SceneResult):
    def __iter__(self):
        return (row | {"zone": "@berth\n7"} for row in super().__iter__())


def test_tables_are_those_of_the_writers_with_the_decisions(page, show, result, tmp_path):
    result.save(tmp_path / "out.csv")
    result.save(tmp_path / "out.geojson")
    off_map = replace(result, image="-b.png", places=None)
    show(WithArea(**vars(result)), off_map)
    press(page, "jrj2")
    page.fill("#score", "1")

    written = rows_of((tmp_path / "out.csv").read_text(encoding="utf-8"))
    rows = rows_of(downloaded(page, "csv"))
    assert list(rows[0]) == [*written[0], "zone", "review"]
    assert [row["review"] for row in rows] == ["accepted", *["unreviewed"] * 4]
    for row, expected in zip(rows[:2], written[:2], strict=True):
        assert (row["class"], row["zone"]) == (f"'{HOSTILE}", "'@berth\n7")
        assert all(float(row[key]) == float(expected[key]) for key in list(expected)[2:])
    assert (rows[2]["image"], rows[2]["lon"]) == ("'-b.png", "")

    expected = json.loads((tmp_path / "out.geojson").read_bytes())["features"]
    for feature, review in zip(expected, ("accepted", "unreviewed", "rejected"), strict=True):
        feature["properties"] |= {"zone": "@berth\n7", "review": review}
    expected[0]["properties"]["class"] = HOSTILE
    assert json.loads(downloaded(page, "geojson"))["features"] == expected[:2]
    page.check("#with-rejected")
    assert json.loads(downloaded(page, "geojson"))["features"] == expected


def test_labels_keep_rejected_and_unreviewed_objects_apart(page, show, result, tmp_path):
    rotated = np.array([(30, 40, 30, 10, 0.5), (130, 50, 80, 60, -np.pi / 2), (185, 80, 9, 5, 0)])
    searched = {"": shapely.box(0, 0, 200, 100) - shapely.box(60, 10, 90, 30)}
    show(result := replace(result, rotated=rotated, areas_in_pixels=searched))
    press(page, "jr1")
    (folder := tmp_path / "scenes").mkdir()
    Image.fromarray(result.scene.source).save(folder / result.image)
    (folder / "reviewed-labels.json").write_text(downloaded(page, "labels"), encoding="ascii")
    result.save(tmp_path / "out.json")

    ours, written = COCO(folder / "reviewed-labels.json"), COCO(tmp_path / "out.json")
    assert ours.imgs == {1: written.imgs[1] | {"hard_negatives": [[170, 60, 30, 40]]}}
    assert shapely.geometry.shape(ours.imgs[1]["searched_area"]).equals(searched[""])
    del written.anns[2]["score"]
    assert ours.anns == {
        1: written.anns[1] | {"review": "unreviewed"},
        2: written.anns[2] | {"review": "accepted", "category_id": 1},
    }
    (sample,) = read_labels(folder).splits["train"]
    assert (sample.objects[-1].name, sample.objects[-1].box) == ("Boeing737", tuple(BOXES[1]))


def test_objects_without_a_chip_or_a_place_on_the_page_are_reviewed_too(
    page, show, crowd, monkeypatch
):
    monkeypatch.setattr(content, "_MOST_CHIPS", 5)
    show(crowd)
    press(page, "jr")
    assert "no chip" not in page.inner_text("#selected")
    page.click("#accept-shown")
    assert page.inner_text("#progress") == "139 accepted · 1 rejected · 0 unreviewed"
    page.click("#undo")
    assert page.inner_text("#progress") == "0 accepted · 1 rejected · 139 unreviewed"

    page.focus("#more")
    press(page, ["Enter", "Tab", "Enter"])
    assert page.inner_text("#facts").startswith("122 of 140")
    assert "no chip" in page.inner_text("#selected")
    press(page, "r")
    page.fill("#score", "0.95")
    page.click("#accept-shown")
    reviews = [row["review"] for row in rows_of(downloaded(page, "csv"))]
    assert reviews == ["accepted"] * (crowd.scores >= 0.95).sum() + ["unreviewed"] * 129


def test_the_picture_moves_by_mouse_and_keys_and_a_click_picks(page, show, crowd):
    show(crowd)
    frame, bar = (page.locator(each).bounding_box() for each in ("#map", "#details"))
    assert frame["y"] + frame["height"] <= bar["y"]
    zoom = frame["width"] / 200
    page.click("#map", position={"x": 4 * zoom, "y": frame["height"] / 2 - 46 * zoom})
    assert "pixels (0, 0) to (8, 8)" in page.inner_text("#selected")
    expect(page.locator(".chip[aria-current=true]")).to_be_in_viewport()

    press(page, ["+", "ArrowDown"])
    page.mouse.move(300, 300)
    page.mouse.down()
    page.mouse.move(400, 300)
    page.mouse.up()
    moved = {"x": 100 - 100 / (1.5 * zoom), "y": 50 + 80 / (1.5 * zoom), "zoom": 1.5 * zoom}
    assert state(page, "viewer.view") == pytest.approx(moved)


def test_an_object_in_a_large_scene_is_sharp_when_zoomed(page, show, monkeypatch):
    monkeypatch.setattr(content, "_OVERVIEW_PIXELS", 256**2)
    image = np.full((2048, 2048), 10, np.uint8)
    image[1000:1040, 1000:1040] = np.tile(np.uint8([255, 255, 10, 10]), 10)
    show(scene_of(image, np.array([(1000.0, 1000, 1040, 1040)]), [0.9]))
    press(page, "j")
    # The overview averages the stripes to grey, so only the chip can show their contrast.
    page.wait_for_function(
        """() => {
          const map = document.getElementById("map"), pen = map.getContext("2d");
          const reds = pen.getImageData(map.width / 2 - 20, map.height / 2, 40, 1).data
            .filter((_, index) => index % 4 === 0);
          return Math.max(...reds) - Math.min(...reds) > 150;
        }""",
        timeout=10_000,
    )


def test_on_a_phone_a_picked_chip_changes_what_is_on_screen(page, show, crowd):
    page.set_viewport_size({"width": 390, "height": 750})
    show(crowd, run=RunInfo("ship", "A long caveat. " * 20))
    page.locator(".chip").nth(60).click()
    for each in ("#map", "#details", "#next", ".chip[aria-current=true]"):
        expect(page.locator(each)).to_be_in_viewport(ratio=0.99)
    press(page, "k" * 9)
    bar, chip = (page.locator(each).bounding_box() for each in ("#details", "[aria-current=true]"))
    assert chip["y"] >= bar["y"] + bar["height"]
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_downloads_keep_the_searched_ground_and_can_be_compared(page, show, tmp_path):
    scene = write_scene(tmp_path / "a.tif", picture_of(BOXES.astype(int)))
    found = rectangle_detector().detect(scene, aoi=on_map((0, 0, 300, 300)))
    show(found)
    press(page, "jr")
    for kind, change in (("geojson", "left"), ("csv", "unknown")):
        (path := tmp_path / f"reviewed.{kind}").write_text(downloaded(page, kind), encoding="utf-8")
        rows = compare_dates(found, path).rows
        assert [row["change"] for row in rows] == [change, "stayed", "stayed"]
        assert {row["area"] for row in rows} == {"area 1"}


def drag(page, start, end):
    """Between two points of the scene, in its pixels."""
    frame, view = page.locator("#map").bounding_box(), state(page, "viewer.view")
    middle = np.array([frame["x"] + frame["width"] / 2, frame["y"] + frame["height"] / 2])
    start, end = middle + (np.array([start, end]) - (view["x"], view["y"])) * view["zoom"]
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end)
    page.mouse.up()


@pytest.fixture
def port(tmp_path):
    """A scene with two areas and unsearched ground between them, and an empty scene elsewhere."""
    areas = {"Quay": (0, 0, 300, 400), "Roads": (400, 0, 1600, 400)}
    areas = write_areas(tmp_path / "areas.geojson", areas)
    first = write_scene(tmp_path / "set/a.tif", picture_of(BOXES.astype(int)))
    elsewhere = GRID @ GRID.translation(1000, 0)
    second = write_scene(tmp_path / "set/b.tif", picture_of([]), elsewhere)
    detector = rectangle_detector()
    return [replace(detector.detect(s, aoi=areas), image=s.name) for s in (first, second)]


@pytest.mark.parametrize("kind", ["labels", "geojson"])
def test_boxes_that_were_drawn_or_mended_and_marked_ground_reach_training(
    kind, page, show, port, tmp_path
):
    show(*port)
    press(page, "d")
    drag(page, (100, 200), (160, 220))
    drag(page, (160, 220), (180, 240))
    drag(page, (140, 220), (150, 230))
    press(page, ["]"] * 15 + ["Escape", "d"])
    drag(page, (200, 300), (240, 340))
    press(page, [*"ruu", "Escape"])
    page.locator(".chip").first.click()
    press(page, ["e", "ArrowRight", "ArrowRight", "Shift+ArrowUp", "f", "m"])
    drag(page, (80, 1), (350, 300))
    press(page, "ns")
    page.reload()
    saved = download(page, kind)
    saved.save_as(tmp_path / "set" / saved.suggested_filename)

    first, second = read_labels(tmp_path / "set", rotated=True).samples
    assert [found.unreviewed for found in first.objects] == [False, True, False, False]
    np.testing.assert_allclose(first.boxes[2], (172, 59.5, 202, 100.5), atol=0.05)
    np.testing.assert_allclose(first.rotated_boxes[3], (150, 230, 80, 40, np.pi / 6), atol=0.7)
    np.testing.assert_allclose(first.reviewed_area.bounds, (80, 1, 300, 300), atol=0.7)
    assert (second.objects, second.reviewed_area.area) == ((), pytest.approx(600 * 400, rel=0.01))


def test_a_turned_box_is_measured_as_detect_would_measure_it(page, show, port):
    rotated = np.array([(30, 40, 40, 40, 0.0), (130, 50, 80, 60, 0), (185, 80, 40, 30, 0)])
    show(replace(port[0], rotated=rotated))
    press(page, "jef")
    arm = 28 / state(page, "viewer.view.zoom")
    drag(page, (185, 65 - arm), (285, 180))
    row = rows_of(downloaded(page, "csv"))[2]
    centre = on_map((184, 79, 186, 81)).centroid
    names = "lon", "lat", "length_m", "width_m", "angle_deg", "bearing_deg"
    measures = [float(row[name]) for name in names]
    assert measures[:2] == pytest.approx([centre.x, centre.y], abs=1e-6)
    assert measures[2:] == pytest.approx([80, 60, -45, 45], abs=0.5)
    assert (row["area"], row["review"]) == ("Quay", "accepted")


def test_a_ship_whose_box_is_only_moved_keeps_its_own_size(page, show, port):
    show(replace(port[0], hulls=np.tile([(12.0, -16), (4, 3)], (3, 1, 1))))
    for keys, sizes in (([*"jje", "ArrowRight"], [40, 10]), (["Shift+ArrowUp"], [82, 80])):
        press(page, keys)
        row = rows_of(downloaded(page, "csv"))[1]
        assert [float(row["length_m"]), float(row["width_m"])] == pytest.approx(sizes, abs=0.1)
        press(page, ["Escape"])


def test_areas_have_a_count_and_a_filter_and_unsearched_ground_is_dimmed(page, show, port):
    show(replace(port[0], scene=SceneRef(picture_of([(200, 200, 500, 280)]))))
    assert page.locator("#area option").all_inner_texts() == ["All areas", "Quay (3)", "Roads (0)"]
    page.select_option("#area", index=2)
    assert (page.locator(".chip").count(), counts(page)[-2]) == (0, "0")
    page.wait_for_function(
        """() => {
          const map = document.getElementById("map"), pen = map.getContext("2d");
          const at = x => pen.getImageData(x / 600 * map.width, map.height * 0.6, 1, 1).data[0];
          return at(250) > 150 && at(350) < at(250) / 1.5 && at(450) > 150;
        }""",
        timeout=10_000,
    )


def test_typing_a_type_or_double_clicking_judges_one_object_only(page, show, result):
    show(replace(result, classes=("A220", "A320", "A330")))
    press(page, "jtA330")
    assert states(page) == ["accepted", "unreviewed", "unreviewed"]
    press(page, ["Enter"])
    page.dblclick("#reject")
    assert states(page) == ["accepted", "rejected", "unreviewed"]
    assert page.locator(".caption").first.inner_text() == "0.40 A330"
    press(page, "uu")
    assert page.inner_text("#headline") == "0.40 A220 · unreviewed"


def test_the_rest_can_be_rejected_and_the_last_object_leads_to_the_next_scene(page, show, result):
    show(result, replace(result, image="b.png"))
    page.fill("#score", "0.88")
    press(page, "s")
    assert "the filters hide 2 unreviewed objects" in page.inner_text("#hint")
    page.click("#reject-below")
    press(page, "ja")
    assert page.inner_text("#next").startswith("Next scene")
    press(page, "r")
    assert page.input_value("#scene") == "b.png (3)"
    assert page.inner_text("#progress") == "1 accepted · 2 rejected · 3 unreviewed"
    press(page, "arr")
    assert page.inner_text("#progress") == "2 accepted · 2 rejected · 2 unreviewed"
    name = download(page, "csv").suggested_filename
    show(result)
    assert download(page, "csv").suggested_filename != name


def test_on_a_low_screen_no_class_hides_behind_the_total(page, show, result):
    page.set_viewport_size({"width": 1366, "height": 625})
    show(replace(result, classes=tuple("abcdefgh")))
    last, total = (page.locator(each).last.bounding_box() for each in ("#types tr", "#total"))
    assert last["y"] + last["height"] <= total["y"] + 1
    expect(page.locator("#total")).to_be_in_viewport()
