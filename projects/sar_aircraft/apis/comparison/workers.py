"""Carry runs out, here or on a Ray cluster. Each is a `train` and a `test` command."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice
from queue import SimpleQueue

import torch

from sar_aircraft.apis.comparison.plan import Run
from sar_aircraft.engine.device import CORES_VARIABLE, working_gpus
from sar_aircraft.evaluation.report import METRICS_FILE
from sar_aircraft.inference.cluster import connected

Outcomes = Iterator[tuple[Run, str | None]]
"""Each run as it ends, with the reason if it failed."""

_children: set[subprocess.Popen[bytes]] = set()


def is_done(run: Run) -> bool:
    return (run.test_folder / METRICS_FILE).exists()


def carry_out(run: Run, threads: int, device: str) -> str | None:
    split = ("--split", run.split) if run.split else ()
    commands: list[Sequence[object]] = [
        ("test", run.config, run.checkpoint, "--work-dir", run.test_folder, "--no-audit", *split)
    ]
    # With no validation, this checkpoint is written once, at the end.
    if not run.checkpoint.exists():
        commands.insert(0, ("train", run.config, "--work-dir", run.folder, "--resume"))
    log = run.folder / "output.log"
    with log.open("ab") as output:
        for command in commands:
            with subprocess.Popen(
                [sys.executable, "-m", "sar_aircraft.cli.supervised", *map(str, command)]
                + ["--device", device],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=os.environ | dict.fromkeys(("OMP_NUM_THREADS", CORES_VARIABLE), str(threads)),
            ) as child:
                _children.add(child)
                status = child.wait()
                _children.discard(child)
            if status:
                said = log.read_text(errors="replace").strip().rpartition("\n")[2]
                reason = said.removeprefix("error: ") if status > 0 else "it was killed"
                return f"{reason} (see {log})"
    return None


def job_devices(jobs: int, device: str) -> list[str]:
    """The device of each job. Unless one GPU is named, the jobs take the GPUs in turn."""
    if device in ("auto", "cuda") and (gpus := [*islice(working_gpus(), jobs)]):
        return [f"cuda:{gpus[job % len(gpus)]}" for job in range(jobs)]
    return [device] * jobs


def run_here(runs: Sequence[Run], jobs: int, device: str) -> Outcomes:
    threads = max(1, torch.get_num_threads() // jobs)
    free: SimpleQueue[str] = SimpleQueue()
    for each in job_devices(jobs, device):
        free.put(each)

    def on_a_free_device(run: Run) -> str | None:
        taken = free.get()
        try:
            return carry_out(run, threads, taken)
        finally:
            free.put(taken)

    pool = ThreadPoolExecutor(jobs)
    try:
        running = {pool.submit(on_a_free_device, run): run for run in runs}
        for future in as_completed(running):
            yield running[future], future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        for child in list(_children):  # Each run goes on from its last epoch the next time.
            child.terminate()


def run_on_ray(runs: Sequence[Run], jobs: int, address: str, device: str) -> Outcomes:
    """A worker is one GPU, or without any a `jobs`-th of a node. A lost run resumes on another."""
    with connected(address) as ray:
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        with_gpus = [
            node for node in nodes if node.get("GPU") and node.get("CPU") and device != "cpu"
        ]
        shares = [node["CPU"] / node["GPU"] for node in with_gpus] or [
            node["CPU"] / jobs for node in nodes if node.get("CPU")
        ]
        # The same for every run, or equal minutes would not be equal work.
        threads = max(1, int(min(shares, default=1)))
        task = ray.remote(num_cpus=threads, num_gpus=int(bool(with_gpus)))(carry_out)
        running = {task.remote(run, threads, device): run for run in runs}
        while running:
            (done,), _ = ray.wait(list(running))
            try:
                fault = ray.get(done)
            except ray.exceptions.RayError as error:
                fault = f"failed on the cluster: {str(error).strip().splitlines()[-1]}"
            yield running.pop(done), fault
