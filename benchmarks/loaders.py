"""Time a config's training loader alone, in processor time, and measure its memory.

    python benchmarks/loaders.py DATA [--config improved_yolov5/improved_yolov5_s.py]

It runs in one process with no workers, so that all of the work is counted. It uses only the public
interface, so it also times an older checkout that PYTHONPATH names.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import cv2
import torch
from mmengine import DefaultScope
from mmengine.runner import Runner

from sar_aircraft.apis import load_config, prepare_config


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--config", default="improved_yolov5/improved_yolov5_s.py")
    parser.add_argument("--epochs", type=int, default=2)
    args = parser.parse_args()
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    cfg = load_config(args.config, {"train_dataloader.num_workers": 0, "data.hold_out": False})
    with tempfile.TemporaryDirectory() as folder, DefaultScope.overwrite_default_scope("mmyolo"):
        entry = prepare_config(cfg, args.data, work_dir=folder).train_dataloader
        began = time.process_time()
        loader = Runner.build_dataloader(entry, seed=0)
        print(f"Start: {time.process_time() - began:.1f} s")
        for epoch in range(args.epochs):
            getattr(loader.batch_sampler, "sampler", loader.sampler).set_epoch(epoch)
            began = time.process_time()
            samples = sum(len(batch["inputs"]) for batch in loader)
            seconds = time.process_time() - began
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            stored = sum(f.stat().st_size for f in Path(folder).rglob("*") if f.is_file()) / 2**20
            print(
                f"Epoch {epoch + 1}: {samples} samples, {1000 * seconds / samples:.2f} ms each; "
                f"peak memory {peak:.0f} MB; {stored:.0f} MB on disk"
            )


if __name__ == "__main__":
    main()
