import pickle
from pathlib import Path

import builders
import pytest
import torch
from builders import FAST, only_message, run, train
from mmengine.runner import CheckpointLoader

from sar_aircraft.engine.checkpoint import (
    FORMAT_VERSION,
    Checkpoint,
    read_plain,
    transferable_weights,
)
from sar_aircraft.models import CompactBackbone


@pytest.fixture(scope="module")
def trained(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    assert train(FAST, scenes, folder) == 0
    return folder


class Trap:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return Path.touch, (self.marker,)


def test_a_pickled_object_is_never_run(trained, scenes, tmp_path, capsys):
    marker, path = tmp_path / "ran", tmp_path / "trap.pth"
    torch.save(read_plain(trained / "last.pth") | {"extra": Trap(marker)}, path)
    for refused in (
        lambda: run("info", path),
        lambda: run("test", trained / "config.py", path),
        lambda: train(FAST, scenes, tmp_path / "a", flags=["--from", path]),
        lambda: train(FAST, scenes, tmp_path / "b", flags=["--resume", path]),
    ):
        assert refused() == 1
        assert "can run code" in only_message(capsys)
    with pytest.raises(pickle.UnpicklingError):
        CheckpointLoader.load_checkpoint(str(path))
    assert not marker.exists()


@pytest.mark.parametrize("key", ["backbone", "init_cfg"])
def test_a_description_cannot_name_a_function_to_call(key, trained, tmp_path):
    content, marker = read_plain(trained / "best.pth"), tmp_path / "ran"
    content["meta"]["model"][key] = {"type": "os.mkdir", "path": str(marker)}
    torch.save(content, path := tmp_path / "trap.pth")
    codes = {run("info", path), run("test", trained / "config.py", path)}
    assert codes == ({1} if key == "backbone" else {0})
    assert not marker.exists()


def test_a_cut_foreign_or_newer_file_says_which(trained, tmp_path, capsys):
    content = read_plain(trained / "best.pth")
    (tmp_path / "cut.pth").write_bytes((trained / "best.pth").read_bytes()[:999])
    torch.save({"state_dict": content["state_dict"]}, tmp_path / "foreign.pth")
    content["meta"]["sar_aircraft_format"] = FORMAT_VERSION + 1
    torch.save(content, tmp_path / "newer.pth")
    for name, says in (("cut", "damaged"), ("foreign", "--from"), ("newer", "Upgrade")):
        assert run("info", tmp_path / f"{name}.pth") == 1
        assert says in only_message(capsys)


def test_a_checkpoint_for_other_classes_is_refused(trained, tmp_path, capsys):
    builders.replace_in(builders.voc(tmp_path) / "Annotations/b.xml", "A220", "ship")
    assert run("test", trained / "config.py", trained / "best.pth", "--data", tmp_path) == 1
    assert "trained for the classes Boeing787, " in only_message(capsys)


def test_a_checkpoint_of_another_network_is_refused(trained, scenes, capsys):
    assert run("test", FAST, trained / "best.pth", "--data", scenes) == 1
    assert "was trained with model.backbone.depths=[0, 1, 0, 0]" in only_message(capsys)


def test_fine_tuning_takes_the_weights_onto_other_classes(trained, tmp_path):
    data, flags = builders.yolo(tmp_path / "data"), ["--from", trained / "best.pth"]
    assert train(FAST, data, tmp_path / "run", "optim_wrapper.optimizer.lr=0.0", flags=flags) == 0
    source, tuned = (
        Checkpoint.read(trained / "best.pth"),
        Checkpoint.read(tmp_path / "run/best.pth"),
    )
    assert tuned.classes == ("Boeing737", "A220")
    name = "backbone.stages.1.1.conv.weight"
    torch.testing.assert_close(
        tuned.content["state_dict"][name], source.content["state_dict"][name]
    )


@pytest.mark.parametrize(("had", "has"), [(1, 3), (3, 1)])
def test_weights_carry_over_between_grey_and_colour(had, has):
    source, target = (CompactBackbone([8, 8], [0, 1], channels).eval() for channels in (had, has))
    target.load_state_dict(transferable_weights(source.state_dict(), target, "source"))
    grey = torch.rand(1, 1, 32, 32)
    torch.testing.assert_close(target(grey.repeat(1, has, 1, 1)), source(grey.repeat(1, had, 1, 1)))
