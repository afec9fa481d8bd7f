import numpy as np
import pytest
from builders import FAST, PAPER, RECOGNIZER, ROTATED, TINY, chip_folders, run, scene_set

from sar_aircraft.labels.label_set import outlined


@pytest.fixture(scope="module")
def squares(tmp_path_factory):
    """One white square in each image, on dark ground."""
    rng, scenes = np.random.default_rng(0), {}
    for number in range(6):
        pixels, (x, y) = rng.integers(1, 20, (128, 128), np.uint8), rng.integers(8, 80, 2).tolist()
        pixels[y : y + 40, x : x + 40] = 255
        corners = [x + 1, y, x + 40, y + 1, x + 39, y + 40, x, y + 39]
        scenes[str(number)] = pixels, [outlined("ship", corners)]
    return scene_set(tmp_path_factory.mktemp("squares"), scenes)


@pytest.mark.parametrize("config", [FAST, ROTATED, PAPER, "fast/retinanet_r50.py"])
def test_each_box_lies_on_its_object(config, squares, tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr(
        "sar_aircraft.apis.browse.plot_training_samples", lambda some, *_: drawn.extend(some)
    )
    flags = "--data", squares, "--work-dir", tmp_path, "--count", 4
    assert (
        run(
            "data",
            "browse",
            config,
            *flags,
            "--cfg-options",
            "model_input.gain=scene",
            "amp=False",
            *TINY.get(config, ()),
        )
        == 0
    )
    assert len(drawn) == 4
    middles = []
    for sample in drawn:
        for shape in sample.shapes:
            x, y = shape[:2] if config == ROTATED else (shape[:2] + shape[2:]) / 2
            middles.append(sample.pixels[int(y), int(x), 0])
    assert min(middles) > 100


def test_it_writes_sheets_and_nothing_else(scenes, tmp_path):
    chips = chip_folders(tmp_path / "chips", {"bar": 6, "post": 6})
    for config, data, count, sheets in ((FAST, scenes, 2, 1), (RECOGNIZER, chips, 13, 2)):
        folder = tmp_path / str(count)
        assert (
            run("data", "browse", config, "--data", data, "--work-dir", folder, "--count", count)
            == 0
        )
        assert {p.name for p in folder.iterdir()} == {f"samples_{n + 1}.jpg" for n in range(sheets)}
