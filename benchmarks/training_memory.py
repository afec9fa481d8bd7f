"""Peak memory of the fast recipe on a one-class data set, and on ten copies of it."""

import shutil
from dataclasses import replace

from common import OURS, argument_parser, measured

from sar_aircraft.labels.formats import read_labels, write_labels


def main() -> None:
    args = argument_parser(__doc__).parse_args()
    labels = read_labels(args.data)
    print("| Images | Peak memory (MB) |\n|---|---|")
    for copies in (1, 10):
        folder = args.work / f"times_{copies}"
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "copies").mkdir(parents=True)
        samples = []
        for copy in range(copies):
            for sample in labels.splits["train"]:
                (link := folder / "copies" / f"{copy}_{sample.image.name}").symlink_to(sample.image)
                samples.append(replace(sample, name=link.name, image=link))
        lists = {"train": samples[100:], "val": samples[:100]}
        write_labels(replace(labels, splits=lists), folder / "data", "yolo", link_images=True)
        options = ("--data", folder / "data", "--work-dir", folder / "run", "--cfg-options")
        length = ("train_cfg.max_epochs=2", "train_dataloader.dataset.epoch_views=10000")
        run = measured(*OURS, "train", "fast/compact.py", *options, *length)
        print(f"| {len(samples)} | {run.megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
