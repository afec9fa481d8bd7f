from contextlib import nullcontext

import pytest
import torch
from builders import FAST, only_message, run, train
from mmengine.device import get_device

from sar_aircraft.apis import load_config, prepare_config
from sar_aircraft.apis.comparison import workers
from sar_aircraft.compat import device as compat
from sar_aircraft.engine.checkpoint import read_plain
from sar_aircraft.engine.device import usable_cores, using_device
from sar_aircraft.engine.hooks import AtomicCheckpointHook
from sar_aircraft.errors import UserError


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    monkeypatch.setattr("sar_aircraft.engine.device.gpu_fault", lambda _: None)


@pytest.fixture
def apple(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)


@pytest.mark.parametrize(
    ("name", "says"), [("gpu", "expected auto"), ("cuda:99", "GPU here"), ("mps", "no Apple GPU")]
)
def test_a_device_that_is_not_there_is_refused(name, says, scenes, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert train(FAST, scenes, tmp_path / "run", flags=["--device", name]) == 1
    assert says in only_message(capsys)
    assert run("test", FAST, "ship", "--data", scenes, "--device", name) == 1
    assert says in only_message(capsys)
    assert not (tmp_path / "run").exists()


def test_apple_s_gpu_is_never_taken_unasked(monkeypatch):
    monkeypatch.setattr(compat.utils, "DEVICE", "mps")
    compat.install()
    assert get_device() == "cpu"


def test_apple_s_gpu_gets_float32_and_no_forked_worker(apple, scenes):
    before = get_device()
    with using_device("mps"):
        cfg = prepare_config(FAST, scenes)
        with pytest.raises(UserError, match="amp=False"):
            prepare_config(load_config(FAST, {"amp": True}), scenes)
    assert get_device() == before
    assert cfg.optim_wrapper.type == "OptimWrapper"
    assert (cfg.train_dataloader.num_workers, cfg.train_dataloader.pin_memory) == (0, False)
    assert cfg.env_cfg.mp_cfg.mp_start_method == "spawn"
    with pytest.raises(UserError, match="one device"), using_device("mps", "pytorch"):
        pass


def test_a_config_from_a_gpu_follows_the_next_machine(two_gpus, scenes):
    with using_device("cuda"):
        on_gpu = prepare_config(load_config(FAST, {"default_hooks.logger.interval": 25}), scenes)
    assert on_gpu.optim_wrapper.type == "AmpOptimWrapper"
    assert on_gpu.default_hooks.runtime_info == {"type": "DeferredLossHook", "interval": 5}
    assert on_gpu.default_hooks.checkpoint.seconds == 30
    with using_device("cpu"):
        on_cpu = prepare_config(on_gpu)
    assert "runtime_info" not in on_cpu.default_hooks
    assert on_cpu.default_hooks.checkpoint.seconds is None
    assert on_cpu.optim_wrapper.type != "AmpOptimWrapper"


def test_jobs_take_the_gpus_in_turn(two_gpus, monkeypatch):
    assert workers.job_devices(3, "auto") == ["cuda:0", "cuda:1", "cuda:0"]
    assert workers.job_devices(2, "cuda:1") == ["cuda:1"] * 2
    assert workers.job_devices(2, "cpu") == ["cpu"] * 2
    monkeypatch.setattr(workers, "carry_out", lambda _run, _threads, device: device)
    assert {device for _, device in workers.run_here(range(4), 2, "cuda")} == {"cuda:0", "cuda:1"}


def test_deferred_losses_all_reach_the_log(scenes, tmp_path):
    curves = ("train_dataloader.dataset.epoch_views=400", "default_hooks.logger.interval=4")
    deferred = ("default_hooks.runtime_info.type=DeferredLossHook",)
    logs = []
    for name, options in (
        ("each", ()),
        ("late", (*deferred, "default_hooks.runtime_info.interval=4")),
    ):
        assert train(FAST, scenes, tmp_path / name, *curves, *options, "val_dataloader=None") == 0
        lines = next((tmp_path / name).glob("*/*.log")).read_text().splitlines()
        logs.append([line.partition(" loss:")[2] for line in lines if "Epoch(train)" in line])
    assert len(logs[0]) > 2
    assert logs[0] == logs[1]


def test_saves_that_follow_closely_are_passed_over_but_for_the_last(scenes, tmp_path, monkeypatch):
    saved, save = [], AtomicCheckpointHook._save

    def noted(hook, runner, name, epoch):
        saved.append((name, epoch))
        save(hook, runner, name, epoch)

    monkeypatch.setattr(AtomicCheckpointHook, "_save", noted)
    options = "default_hooks.checkpoint.seconds=1000", "val_dataloader=None"
    assert train(FAST, scenes, tmp_path, *options, epochs=4) == 0
    assert saved == [("last.pth", 1), ("best.pth", 4), ("last.pth", 4)]


def test_no_hook_saves_weights_that_are_not_finite(scenes, tmp_path, monkeypatch, capsys):
    """On a GPU the loss is read only now and then, so the checkpoint has a check of its own."""
    monkeypatch.setattr("sar_aircraft.engine.loops.BudgetTrainLoop._check_loss", lambda *_, **__: 0)
    hook = "default_hooks.checkpoint"
    each_step = (f"{hook}.type=CheckpointHook", f"{hook}.by_epoch=False")
    assert train(FAST, scenes, tmp_path, *each_step, "optim_wrapper.optimizer.lr=1e30") == 1
    assert "diverged" in only_message(capsys)
    for path in tmp_path.glob("*.pth"):
        assert all(weight.isfinite().all() for weight in read_plain(path)["state_dict"].values())


def test_a_data_set_reaches_a_worker_that_is_not_forked(scenes, tmp_path):
    from mmengine import DefaultScope
    from mmengine.runner import Runner

    cfg = load_config(FAST, {"train_dataloader.batch_size": 2})
    entry = prepare_config(cfg, scenes, work_dir=tmp_path).train_dataloader
    spawned = {**entry, "num_workers": 1, "multiprocessing_context": "spawn"}
    with DefaultScope.overwrite_default_scope("mmyolo"):
        here, there = (next(iter(Runner.build_dataloader(e, seed=0))) for e in (entry, spawned))
    assert torch.equal(here["inputs"], there["inputs"])


def test_auto_passes_over_a_gpu_that_runs_no_kernel(monkeypatch):
    def ones(*_, device):
        if device in broken:
            raise RuntimeError("CUDA error: no kernel image is available\nMore advice")
        return torch.zeros(1)

    entered = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "device", lambda index: nullcontext(entered.append(index)))
    monkeypatch.setattr(torch, "ones", ones)
    broken = ["cuda:0"]
    with using_device("auto"):
        assert (get_device(), entered) == ("cuda", [1])
    assert workers.job_devices(2, "auto") == ["cuda:1"] * 2
    with pytest.raises(UserError, match=r"is available\). For an older"), using_device("cuda"):
        pass
    broken.append("cuda:1")
    with using_device("auto"):
        assert get_device() == "cpu"


def test_a_run_takes_its_share_of_the_cores(monkeypatch, scenes):
    monkeypatch.setattr("cv2.getNumberOfCPUs", lambda: 64)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "12")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert usable_cores() == 3
    cfg = prepare_config(load_config(FAST, {"train_dataloader.num_workers": 8}), scenes)
    assert cfg.train_dataloader.num_workers == 3


def test_running_out_of_memory_gives_options_that_work(scenes, tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr("mmyolo.models.YOLODetector.loss", lambda *_: torch.empty(2**50))
        assert train(FAST, scenes, tmp_path) == 1
    options = only_message(capsys).partition("--cfg-options ")[2].rstrip(".").split()
    assert "train_dataloader.batch_size=2" in options
    assert train(FAST, scenes, tmp_path, *options) == 0
