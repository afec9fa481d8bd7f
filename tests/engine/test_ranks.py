import multiprocessing
from types import SimpleNamespace

import numpy as np
import torch
from builders import FAST
from mmengine.optim import OptimWrapper
from mmengine.runner import Runner
from torch import distributed

from sar_aircraft.apis import load_config, prepare_config
from sar_aircraft.engine.hooks import HardNegativeMiningHook
from sar_aircraft.models.description import build_model


def mine(rank, cfg, folder):
    torch.set_num_threads(1)
    address = f"file://{folder}/meeting"
    distributed.init_process_group("gloo", address, rank=rank, world_size=2)
    loader, network = Runner.build_dataloader(cfg.train_dataloader, 0), build_model(cfg.model, "")
    network.bbox_head.test_cfg["score_thr"] = 0
    crops, windows = loader.dataset, []
    plain_windows = crops.plain_windows
    crops.plain_windows = lambda *given: windows.append(plain_windows(*given)) or windows[-1]
    runner = SimpleNamespace(
        train_loop=SimpleNamespace(progress=0.5),
        train_dataloader=loader,
        model=network,
        optim_wrapper=OptimWrapper(torch.optim.SGD(network.parameters())),
        seed=0,
        epoch=0,
    )
    HardNegativeMiningHook(1 / len(loader), min_score=0, capacity=10**6).after_train_epoch(runner)
    caches = [str(path) for path in folder.glob("*.cache")]
    facts = {"windows": windows[0][2], "negatives": crops.hard_negatives}
    np.savez(folder / f"{rank}.npz", caches=caches, own=str(crops.cache.path), **facts)
    distributed.barrier()


def test_ranks_share_one_cache_and_pool_what_they_mine(scenes, tmp_path, monkeypatch, pytestconfig):
    small = {"train_dataloader.dataset.canvas": 64, "train_dataloader.batch_size": 2}
    cfg = prepare_config(load_config(FAST, small), scenes, work_dir=tmp_path)
    # Forking a process in which earlier tests have left threads can hang.
    context = multiprocessing.get_context("spawn")
    monkeypatch.syspath_prepend(pytestconfig.rootpath)
    ranks = [context.Process(target=mine, args=(n, cfg, tmp_path), daemon=True) for n in range(2)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join(120)
    first, second = (np.load(tmp_path / f"{rank}.npz") for rank in range(2))
    assert list(first["caches"]) == [first["own"]] == [second["own"]]
    assert not np.array_equal(first["windows"], second["windows"])
    assert np.array_equal(first["negatives"], second["negatives"])
    assert set(first["negatives"][:, 0]) == {*first["windows"][:, 0], *second["windows"][:, 0]}
