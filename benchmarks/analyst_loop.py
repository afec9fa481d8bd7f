"""Go once round the analyst's loop on real ships, with corrections simulated from true labels.

Images of a labelled set that show distinct ground are paved into one georeferenced scene. A model
detects in it, its GeoPackage is corrected, and a model is trained from that. Both are then scored
on the same held-out blocks.
"""

import argparse
import json
import math
import resource
from pathlib import Path

import numpy as np
import rasterio
import shapely
from common import OURS, measured
from pyogrio import raw

from sar_aircraft.imagery.model_input import load_grey
from sar_aircraft.labels.audit.search import find_links
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.labels.ground import SceneMap
from sar_aircraft.labels.label_set import Sample
from sar_aircraft.results.writers.geopackage import write_layer
from sar_aircraft.structures.boxes import ious

# The open Atlantic, so that nobody takes the scene for a real place.
_CRS, _GRID = "EPSG:32624", rasterio.Affine(1, 0, 500_000, 0, -1, 3_300_000)


def distinct_images(data: Path) -> list[Sample]:
    """No two of them overlap, by the audit."""
    samples = read_labels(data).samples
    links, chosen = {link[:2] for link in find_links(samples)}, []
    for index in np.random.default_rng(0).permutation(len(samples)).tolist():
        if not any((min(index, other), max(index, other)) in links for other in chosen):
            chosen.append(index)
    return [samples[index] for index in chosen]


def pave(samples: list[Sample], side: int, path: Path) -> np.ndarray:
    """Write a scene of this side, and give its true boxes. The images repeat if they run out."""
    step, boxes = samples[0].width, []
    count = side // step
    profile = {"crs": _CRS, "transform": _GRID, "dtype": "uint8", "tiled": True}
    with rasterio.open(path, "w", "GTiff", side, side, 1, **profile) as file:
        for number in range(count**2):
            sample = samples[number % len(samples)]
            y, x = (step * each for each in divmod(number, count))
            file.write(load_grey(sample.image), 1, window=((y, y + step), (x, x + step)))
            boxes.append(sample.boxes + (x, y, x, y))
    return np.concatenate(boxes)


def correct(found: Path, scene: Path, truth: np.ndarray) -> str:
    """Fit right boxes to their ships, reject the others, draw missed ships, and mark the area."""
    meta, _, wkb, values = raw.read(found, "detections")
    columns, shapes = dict(zip(meta["fields"], values, strict=True)), shapely.from_wkb(wkb)
    boxes = np.column_stack([columns[key] for key in ("x1", "y1", "x2", "y2")])
    overlaps = ious(boxes[:, None], truth)
    is_false = overlaps.max(1) < 0.5
    scene_map = SceneMap.of(scene)
    ships, area = (
        shapely.transform(shapely.box(*each.T), scene_map.georeference.lonlat)
        for each in (truth, np.array([[0, 0, *scene_map.size]]))
    )
    reviews = ["accepted"] * len(ships) + ["rejected"] * is_false.sum()
    rows = [{"class": "ship", "review": review} for review in reviews]
    polygons = np.append(ships, shapes[is_false])
    write_layer(found, "detections", polygons, rows, dict.fromkeys(rows[0], str))
    write_layer(found, "reviewed", area, [{}], {})
    missed = (overlaps.max(0) < 0.5).sum()
    return f"{len(boxes)} proposals: {is_false.sum()} rejected, and {missed} missed ships drawn"


def step(name: str, *command: object) -> None:
    def processor_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, run = processor_seconds(), measured(*OURS, *command)
    minutes = (processor_seconds() - before) / 60
    print(f"{name}: {minutes:.1f} min of processor time, {run.megabytes:.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="square images of one size with ships, as HRSID's")
    parser.add_argument("work", type=Path, help="a new folder")
    parser.add_argument("--model", default="ship", help="the model to start from")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument(
        "--side", type=int, help="of the scene, to measure memory. Repeats then void the scores"
    )
    args = parser.parse_args()
    samples, folder = distinct_images(args.data), args.work / "set"
    side = args.side or math.isqrt(len(samples)) * samples[0].width
    folder.mkdir(parents=True)
    scene, found, run = folder / "port.tif", folder / "port.gpkg", args.work / "run"
    truth = pave(samples, side, scene)
    print(f"A scene of {side} px with {len(truth)} ships, from {len(samples)} distinct images")

    step("detect", "detect", scene, "--model", args.model, "--min-score", 0.25, "--out", found)
    print(correct(found, scene, truth))
    options = "--from", args.model, "--cfg-options", f"train_cfg.max_epochs={args.epochs}"
    step("train", "train", "fast/compact.py", "--data", folder, "--work-dir", run, *options)
    for name, model in (("before", args.model), ("after", run / "best.pth")):
        out = args.work / name
        step(f"test {name}", "test", "fast/compact.py", model, "--data", folder, "--work-dir", out)
        metrics = json.loads((out / "metrics.json").read_text())
        figures = (f"{key} {metrics[key]:.3f}" for key in ("mAP50", "mAP50-95", "P", "R"))
        print(f"{name}: {metrics['objects']} held out; {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    main()
