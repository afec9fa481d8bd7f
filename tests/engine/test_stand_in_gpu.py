"""The CUDA path, on devices that are really host memory. Each run has a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from builders import FAST, PAPER, ROTATED, scene_set, ship_scene, train_arguments, write
from numpy.random import default_rng

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not torch.version.cuda, reason="needs torch's CUDA build for Linux"
)


def on_gpu(folder, commands, gpu):
    script = f"from sar_aircraft.cli import main\nfor each in {commands}:\n  assert not main(each)"
    stand_in = Path(__file__).parents[1] / "stand_in_gpu.py"
    done = subprocess.run(
        [sys.executable, stand_in, write(folder / "commands.py", script)],
        env=os.environ | {"GPU": gpu},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize(
    ("gpu", "configs", "wrapper"),
    [("ampere", (FAST, PAPER), "Bfloat16OptimWrapper"), ("turing", (ROTATED,), "AmpOptimWrapper")],
)
def test_training_testing_and_detection_run_on_cuda(gpu, configs, wrapper, tmp_path):
    rng, commands = default_rng(0), []
    data = scene_set(tmp_path / "set", {str(n): ship_scene(rng, 80) for n in range(5)})
    few = "train_dataloader.num_workers=0", "val_dataloader=None", "test_dataloader.num_workers=0"
    for number, config in enumerate(configs):
        folder = tmp_path / str(number)
        short = () if config == PAPER else ("train_dataloader.dataset.epoch_views=16",)
        commands += [
            ["train", *train_arguments(config, data, folder, *few, *short)],
            ["test", f"{folder}/config.py", f"{folder}/best.pth", "--no-audit"],
        ]
    model = "--model", f"{folder}/best.pth", "--device", "cuda:1"
    commands.append(["detect", f"{data}/JPEGImages/0.png", *model, "--out", f"{folder}/found.csv"])
    said = on_gpu(tmp_path, commands, gpu)
    assert said.count("parameters, on cuda") == len(configs)
    assert wrapper in said
    assert "float32 on cuda" in said
