import cv2
import numpy as np
import pytest
from builders import FAST, PAPER, TINY, chip_folders, run, scene_set, shape_chip, train, write

from sar_aircraft.datasets.transforms.paste import Paster
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.labels.label_set import LabelledObject
from sar_aircraft.structures.boxes import covered

NOTHING = np.zeros((0, 4))


def ground(rng, level=10, side=400):
    return (level * rng.rayleigh(0.8, (side, side))).clip(1, 255).astype(np.uint8)


def paster_of(chip, **settings):
    return Paster([chip], ["x"], np.ones(1), spacing=70, decoys=0, **settings)


@pytest.mark.parametrize("chip_ground", [3, 60])
def test_a_chip_s_own_clutter_leaves_no_trace(chip_ground):
    rng = np.random.default_rng(0)
    scene = ground(rng)
    pasted, added = paster_of(shape_chip(rng, ground=chip_ground)).paste(scene, NOTHING, rng)
    assert len(added) > 15
    assert (pasted != scene).mean() < 0.001


def test_scatterers_keep_their_contrast_and_stay_inside_their_boxes():
    rng = np.random.default_rng(0)
    scene = ground(rng, level=5)
    pasted, added = paster_of(shape_chip(rng, "cross"), contrast=1).paste(scene, NOTHING, rng)
    for x1, y1, x2, y2 in (found.box for found in added):
        middle = cv2.blur(pasted, (3, 3))[(y1 + y2) // 2, (x1 + x2) // 2]
        assert 5 < middle / scene.mean() < 15  # It is ten times its own ground.
        scene[y1 + 1 : y2 - 1, x1 + 1 : x2 - 1] = pasted[y1 + 1 : y2 - 1, x1 + 1 : x2 - 1]
    assert np.abs(pasted.astype(int) - scene).mean() < 0.01


def test_chips_go_on_free_pavement_only():
    rng = np.random.default_rng(0)
    scene = ground(rng)
    scene[:, 250:], scene[:60] = ground(rng, 40)[:, 250:], 0
    taken = np.array([(0, 250, 250, 400)])
    _, added = paster_of(shape_chip(rng, "bar")).paste(scene, taken, rng)
    boxes = np.array([found.box for found in added])
    assert len(boxes) > 5
    assert covered(boxes, taken).max() <= 0.15
    assert covered(boxes, np.array([0, 45, 250, 400])).min() > 0.4


@pytest.fixture
def sources(tmp_path):
    rng, real = np.random.default_rng(0), [LabelledObject("real", (10, 10, 40, 40))]
    scenes = {name: (ground(rng, side=256), real) for name in "abc"}
    data = scene_set(tmp_path / "scenes", scenes, train=["a", "b"], test=["c"])
    return chip_folders(tmp_path / "chips", {"bar": 3, "cross": 3}), data


def test_data_paste_writes_training_scenes_only_and_marks_what_it_added(sources, tmp_path):
    assert run("data", "paste", *sources, tmp_path / "out", "--copies", 3) == 0
    samples = read_labels(tmp_path / "out").samples
    assert [s.image.stem for s in samples] == [f"pasted_{n}_{c}" for n in "ab" for c in range(3)]
    marked = {(o.name, bool(o.extras)) for sample in samples for o in sample.objects}
    assert marked == {("real", False), ("bar", True), ("cross", True)}


@pytest.mark.parametrize(
    ("base", "change"),
    [
        (
            FAST,
            "train_dataloader = dict(dataset=dict(paste=dict(chips=C)))",
        ),
        (
            PAPER,
            "_base_.train_dataloader.dataset.pipeline.insert(1, dict(type='PasteChips', chips=C))",
        ),
    ],
)
def test_training_pastes_and_learns_the_chips_classes_too(base, change, sources, tmp_path):
    chips, data = sources
    text = f"_base_ = 'sar_aircraft::{base}'\n{change.replace('=C', f'={str(chips)!r}')}"
    assert train(write(tmp_path / "mine.py", text), data, tmp_path / "run", *TINY[base]) == 0
    assert Checkpoint.read(tmp_path / "run/best.pth").classes == ("real", "bar", "cross")
