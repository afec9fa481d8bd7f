"""Put YOLO sets with the same classes into one, each keeping its train and test lists."""

import argparse
import shutil
from pathlib import Path

from sar_aircraft.labels.formats import read_labels

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("out", type=Path, help="a new folder")
    args = parser.parse_args()
    for labels in map(read_labels, args.sets):
        texts = {path.stem: path for path in (labels.root / "labels").rglob("*.txt")}
        for split in ("train", "test"):
            for kind in ("images", "labels"):
                (args.out / kind / split).mkdir(parents=True, exist_ok=True)
            for image in (sample.image for sample in labels.splits[split]):
                shutil.copyfile(image, args.out / "images" / split / image.name)
                shutil.copyfile(
                    texts[image.stem], args.out / "labels" / split / f"{image.stem}.txt"
                )
    names = list(labels.classes())
    (args.out / "data.yaml").write_text(f"train: images/train\ntest: images/test\nnames: {names}\n")
