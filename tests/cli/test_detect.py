import contextlib
import csv
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import rasterio
from builders import only_message, run, write, write_raster

from sar_aircraft import Detector
from sar_aircraft.datasets.simulator import simulate_scene, write_simulated_geotiff
from sar_aircraft.evaluation.scores import score
from sar_aircraft.labels.label_set import GroundTruth
from sar_aircraft.structures.boxes import Detections, ious

SCENE, OBJECTS = simulate_scene(np.random.default_rng(9), 1100, 60)


@pytest.fixture(scope="module")
def model(learnt):
    return learnt / "best.pth"


@pytest.fixture
def archive(tmp_path):
    for seed, name in enumerate(["a.tif", "b.TIF", "deep/a.tif"]):
        write_simulated_geotiff(tmp_path / "archive" / name, 256, seed)
    return tmp_path / "archive"


def rows_in(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_moving_the_tile_grid_leaves_the_score(model):
    count = len(OBJECTS)
    truth = GroundTruth(
        np.array([o.box for o in OBJECTS]), np.zeros(count, int), np.zeros(count, bool)
    )
    scores = []
    for tile in (320, 500, 2000):
        found = Detector.load(model).detect(SCENE, min_score=0.05, tile=tile)
        scores.append(
            score([truth], [Detections(found.boxes, found.scores, found.labels)], "x").ap50[0]
        )
    assert min(scores) > 0.6
    assert np.ptp(scores) < 0.01


def test_one_scene_gives_the_same_detections_however_it_is_stored(model, tmp_path):
    detector, amplitude = Detector.load(model), SCENE.astype(np.float32)
    complex_ = amplitude * np.exp(1j * np.random.default_rng(0).uniform(0, 6.28, SCENE.shape))
    expected, in_bytes = detector.detect(amplitude), detector.detect(SCENE)
    assert len(expected) > 30
    # Local gain allows for the rounding of 8 bits, which moves the scores a little.
    sure = in_bytes.filter(min_score=detector.metadata.threshold + 0.1)
    assert ious(sure.boxes[:, None], expected.boxes).max(1).min() > 0.9
    assert len(in_bytes) == pytest.approx(len(expected), rel=0.05)
    for stored, kind in (
        (SCENE.astype(np.uint16) * 37, "amplitude"),
        (amplitude / 1000, "amplitude"),
        (20 * np.log10(amplitude) - 45, "db"),
        (complex_.astype(np.complex64), "amplitude"),
        (np.stack([complex_.real, complex_.imag]).astype(np.float32), "iq"),
    ):
        found = detector.detect(write_raster(tmp_path / "scene.tif", stored))
        assert f"taken as {kind}" in found.note
        assert len(found) == len(expected)
        assert np.abs(found.boxes[:, None] - expected.boxes).max(2).min(1).max() < 0.1


def test_a_bad_file_is_reported_and_the_rest_go_on_and_resume(
    model, archive, tmp_path, capsys, monkeypatch
):
    whole = (archive / "b.TIF").read_bytes()
    (archive / "b.TIF").write_bytes(whole[: len(whole) // 2])
    command = ("detect", archive, "--model", model, "--out", tmp_path / "out.csv")
    assert run(*command) == 1
    assert "b.TIF: the pixels cannot be read" in capsys.readouterr().err
    before = rows_in(tmp_path / "out.csv")
    assert {row["image"] for row in before} == {"a.tif", "deep/a.tif"}

    (archive / "b.TIF").write_bytes(whole)
    detect, redone = Detector.detect, []
    monkeypatch.setattr(
        Detector,
        "detect",
        lambda self, image, **k: redone.append(image.name) or detect(self, image, **k),
    )
    assert run(*command, "--out", tmp_path / "labels.xml") == 0
    assert redone == ["b.TIF"]
    assert [row for row in rows_in(tmp_path / "out.csv") if row["image"] != "b.TIF"] == before
    assert (tmp_path / "labels/deep/a.xml").exists()
    assert not (tmp_path / "out.csv.progress").exists()


def absurd(path):
    profile = {"tiled": True, "blockxsize": 8192, "blockysize": 8192, "sparse_ok": True}
    rasterio.open(path, "w", "GTiff", 900_000, 900_000, 1, dtype="uint8", **profile).close()


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda path: None, "no such image"),
        (lambda path: write(path, "<VRTDataset/>"), "not a readable TIFF"),
        (lambda path: write_raster(path, np.full((50, 50), np.nan, np.float32)), "no valid pixel"),
        (lambda path: write_raster(path, np.zeros((2100, 2100), np.uint16)), "no valid pixel"),
        (
            lambda path: write_raster(path, np.random.default_rng(0).normal(30, 3, (400, 400))),
            "--values",
        ),
        (lambda path: write_raster(path, SCENE), "no georeferencing"),
        (absurd, "claims 900,000 x 900,000 px"),
    ],
)
def test_unusable_input_gets_one_message_and_no_output(make, says, model, tmp_path, capsys):
    make(path := tmp_path / "scene.tif")
    assert run("detect", path, "--model", model, "--out", tmp_path / "out.geojson") == 1
    assert says in only_message(capsys)
    assert not (tmp_path / "out.geojson").exists()


def test_an_input_is_never_written_over(model, scenes, capsys):
    image = next(scenes.rglob("*.png"))
    assert run("detect", image, "--model", model, "--out", image) == 1
    assert "is one of the inputs" in only_message(capsys)


def test_a_folder_of_labels_is_never_written_over(model, archive, tmp_path, capsys):
    label = write(tmp_path / "gt/a.xml", "the user's own")
    assert run("detect", archive, "--model", model, "--out", tmp_path / "gt.xml") == 1
    assert "holds other files" in only_message(capsys)
    assert label.read_text() == "the user's own"


def test_an_earlier_runs_pictures_are_not_input(model, archive):
    for _ in range(2):
        assert run("detect", archive, "--model", model, "--out", archive / "drawn.png") == 0
    assert len(list(archive.rglob("*.png"))) == 3


def test_the_shipped_model_runs_without_torch(archive, tmp_path):
    program = "import sys, sar_aircraft.cli as c; sys.exit(c.main() or 'torch' in sys.modules)"
    arguments = ["detect", archive, "--model", "ship", "--out", tmp_path / "out.html"]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)
    assert "deep/a.tif" in (tmp_path / "out.html").read_text()


def test_ray_gives_the_same_output_though_a_worker_is_killed(archive, tmp_path):
    write_simulated_geotiff(archive / "0_large.tif", 2000, 3)
    command = ["detect", archive, "--model", "ship", "--min-score", "0.1", "--out"]
    assert run(*command, tmp_path / "here.csv") == 0
    job = psutil.Popen(
        [sys.executable, "-m", "sar_aircraft", *command, tmp_path / "ray.csv", "--ray"]
    )
    killed = None
    while not killed and job.poll() is None:
        time.sleep(0.05)
        with contextlib.suppress(psutil.Error):
            busy = (
                p for p in job.children(recursive=True) if "ray::_detect" in " ".join(p.cmdline())
            )
            if worker := next(busy, None):
                worker.kill()
                killed = worker
    assert job.wait(120) == 0
    assert killed
    assert rows_in(tmp_path / "ray.csv") == rows_in(tmp_path / "here.csv") != []
