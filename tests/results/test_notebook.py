import json
import subprocess
import sys

import geopandas
import numpy as np
import pytest
import rasterio
import rioxarray
import xarray
from builders import only_message, run, write, write_raster
from map_builders import GRID, UTM, on_map, picture_of, rectangle_detector, write_scene
from matplotlib.figure import Figure
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.vrt import WarpedVRT

from sar_aircraft import Detector
from sar_aircraft.errors import UserError

pytestmark = pytest.mark.filterwarnings("ignore:::rioxarray")

BOXES = [(200, 100, 250, 110), (300, 200, 330, 240), (400, 300, 420, 330)]


@pytest.fixture
def path(tmp_path):
    return write_scene(tmp_path / "a.tif", picture_of(BOXES))


@pytest.fixture
def found(path):
    return rectangle_detector(name="$<b>^$").detect(path)


def assert_same_places(result, expected):
    assert len(result) == len(expected) == len(BOXES)
    for key in ("lon", "lat"):
        np.testing.assert_allclose(np.sort(result[key]), np.sort(expected[key]), atol=3e-7)


@pytest.mark.parametrize("placed_by", ["grid", "turned grid", "control points"])
@pytest.mark.parametrize(
    "change",
    [
        lambda array: array,
        lambda array: array.isel(band=0, x=slice(150, None), y=slice(50, None)),
        lambda array: array.isel(y=slice(None, None, -1)).transpose("x", "band", "y"),
    ],
)
def test_a_data_array_keeps_its_place_however_it_is_cut(change, placed_by, path):
    if placed_by == "turned grid":
        write_scene(path, picture_of(BOXES), GRID @ Affine.rotation(20))
    if placed_by == "control points":
        points = [GroundControlPoint(r, c, *(GRID @ (c, r))) for c in (0, 600) for r in (0, 400)]
        write_raster(path, picture_of(BOXES), crs=UTM, gcps=points)
    detector = rectangle_detector()
    with rioxarray.open_rasterio(path) as array:
        if placed_by == "control points":
            assert_same_places(detector.detect(array), detector.detect(path))
            with pytest.raises(UserError, match="cannot be placed"):
                detector.detect(array[:, ::-1])
            array = array.assign_coords(x=np.arange(600) + 0.5, y=np.arange(400) + 0.5)
        assert_same_places(detector.detect(change(array)), detector.detect(path))


def test_a_data_array_in_degrees_names_its_bands_and_its_fill():
    decibels = 20 * np.log10(picture_of(BOXES) / 500)
    decibels[:5] = 77
    array = xarray.DataArray(
        np.stack([np.full_like(decibels, 35), decibels]),
        {"band": ["angle", "VV"], "lat": 50 - np.arange(400) / 1e4, "lon": np.arange(600) / 6400},
        attrs={"_FillValue": 77},
    )
    found = rectangle_detector().detect(array)
    assert found.boxes.round(6).tolist() == [list(box) for box in BOXES]
    assert (found[0]["lon"], found[0]["lat"]) == pytest.approx((224.5 / 6400, 50 - 104.5 / 1e4))
    dates = array.isel(band=1).expand_dims(time=np.array(["2024", "2025"], "datetime64[ns]"))
    with pytest.raises(UserError, match="Pick a date"):
        rectangle_detector().detect(dates)


def test_an_open_dataset_is_read_as_it_is_and_stays_open(path, found):
    detector = rectangle_detector()
    with rasterio.open(path) as dataset:
        plain = detector.detect(dataset)
        grid = GRID @ Affine.translation(100, 50)
        with WarpedVRT(dataset, transform=grid, width=400, height=300) as window:
            part = detector.detect(window)
            assert not window.closed
    assert_same_places(part, found)
    assert part.width == 400
    assert "<img" in plain._repr_html_()
    assert "is closed" in part._repr_html_()
    with rasterio.open(path, "r+") as dataset:
        dataset.build_overviews([2])
    with rasterio.open(path, overview_level=0) as dataset:
        assert detector.detect(dataset).width == 300


def test_a_result_is_indexed_and_filtered(found):
    rows = list(found)
    assert (found[0], found[-1]) == (rows[0], rows[2])
    assert list(found[1:]) == list(found[found.scores < 0.7]) == list(found[[1, 2]]) == rows[1:]
    assert list(found[[]]) == []
    assert list(found.filter(min_score=0.62, max_length=90, classes="$<b>^$")) == rows[1:2]
    with pytest.raises(UserError, match="No class is named 'boat'"):
        found.filter(classes="boat")
    with pytest.raises(IndexError):
        found[3]


def test_a_geodataframe_is_the_geopackage_and_serves_as_an_area(found, path, tmp_path):
    found.save(tmp_path / "a.gpkg")
    stored = geopandas.read_file(tmp_path / "a.gpkg", layer="detections").drop(columns="review")
    frame = found.to_geodataframe()
    assert frame.crs == stored.crs
    assert frame.to_dict("list") == stored.to_dict("list")
    assert list(found[:0].to_geodataframe().columns) == list(frame.columns)
    areas = geopandas.GeoDataFrame({"NAME": ["dock"]}, geometry=[on_map(BOXES[1], UTM)], crs=UTM)
    assert rectangle_detector().detect(path, aoi=areas)["area"].tolist() == ["dock"]
    in_pixels = rectangle_detector().detect(picture_of(BOXES)).to_geodataframe()
    assert (in_pixels.crs, in_pixels.geometry[0].bounds) == (None, BOXES[0])


def test_a_result_shows_itself_with_names_as_text(found):
    axes = found.plot(Figure().subplots())
    axes.figure.draw_without_rendering()
    assert [
        tuple(each.get_extents().extents.round(6)) for each in axes.collections[0].get_paths()
    ] == BOXES
    assert repr(found).endswith("a.tif: 3 $<b>^$>")
    assert "3 $&lt;b&gt;^$" in found._repr_html_()
    assert "$<b>" not in found._repr_html_()


def test_coco_results_use_the_ids_of_the_labels(path, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Detector, "load", lambda *_: rectangle_detector())
    labels = {
        "info": {},
        "images": [{"id": 1, "file_name": "b.tif"}, {"id": 70, "file_name": "val\\a.tif"}],
        "categories": [{"id": 1, "name": "plane"}, {"id": 9, "name": "Ship"}],
        "annotations": [
            {"id": x1, "image_id": 70, "category_id": 9, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            | {"area": 500, "iscrowd": 0}
            for x1, y1, x2, y2 in BOXES
        ],
    }
    truth, out = write(tmp_path / "truth.json", json.dumps(labels)), tmp_path / "a.bbox.json"
    command = ("detect", path, "--model", "ship", "--out", out)
    assert run(*command) == 1
    assert "--coco-ids" in only_message(capsys)
    for flag, file in (("--coco-ids", truth), ("--out", tmp_path / "a.json")):
        assert run(*command, flag, file) == 0
        coco = COCO(file)
        evaluation = COCOeval(coco, coco.loadRes(str(out)), "bbox")
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
        assert evaluation.stats[0] == pytest.approx(1)


def test_detection_needs_no_notebook_library_and_other_commands_say_what_to_install(path, tmp_path):
    program = (
        "import sys\n"
        "for name in 'xarray geopandas pandas matplotlib torch mmengine mmdet'.split():\n"
        "    sys.modules[name] = None\n"
        "from sar_aircraft.cli import main\n"
        "outputs = ['--out=a.gpkg', '--out=a.html', '--out=a.png']\n"
        "assert main(['detect', 'a.tif', '--model', 'ship', *outputs]) == 0\n"
        "assert main(['changes', 'a.gpkg', 'a.gpkg', '--out', 'b.html']) == 0\n"
        "assert main(['train', 'fast/compact.py']) == 1\n"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    (line,) = done.stderr.splitlines()
    assert "`pip install .`" in line
