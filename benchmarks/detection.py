"""Detection beside SAHI and Ultralytics: whole scenes, single images, and very large scenes."""

import itertools
import json
import statistics
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from common import HERE, OURS, argument_parser, coco_scores, measured
from scenes import PAVED_SIDE, SEA_SIDE, land_of, open_sea, pave, write_scene, write_sentinel1

from sar_aircraft import Detector
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.labels.label_set import GroundTruth
from sar_aircraft.structures.boxes import ious

HUGE_SIDE = 30_000
PARTS = ("scenes", "screen", "images", "grid", "huge")
_READ_ALONE = """
import sys, rasterio
for name in sys.argv[1:]:
    with rasterio.Env(GDAL_CACHEMAX=8 * 2**20), rasterio.open(name) as file:
        for top in range(0, file.height, 128):
            file.read(1, window=((top, min(top + 128, file.height)), (0, file.width)))
"""


def screen_losses(model: str, scene: Path, truth: GroundTruth) -> str:
    """What the screen changes, at the model's own threshold."""
    detector = Detector.load(model)
    whole, screened = (detector.detect(scene, screen=on).boxes for on in (False, True))
    hits = [(ious(truth.boxes[:, None], boxes) > 0.5).any(1) for boxes in (whole, screened)]
    lost, gained = (hits[0] & ~hits[1]).sum(), (hits[1] & ~hits[0]).sum()
    return f"{hits[0].sum()} found unscreened; screened, {lost} fewer and {gained} more"


def race(
    title: str, commands: dict[str, tuple], truths: Sequence[GroundTruth] | None, rounds: int
) -> None:
    """The sides take turns; times are medians."""
    runs = [[measured(*command) for command in commands.values()] for _ in range(rounds)]
    print(f"\n{title}\n")
    print(
        "| Set-up | Files to detections (s) | Whole process (s) | Memory (MB) | mAP50 | mAP50-95 |"
    )
    print("|---|---|---|---|---|---|")
    for name, own in zip(commands, zip(*runs, strict=True), strict=True):
        results = [json.loads(run.last_line) for run in own]
        inner = statistics.median(result["seconds"] for result in results)
        whole = statistics.median(run.seconds for run in own)
        scores = coco_scores(truths, results[0]["found"]) if truths else "- | -"
        print(
            f"| {name} | {inner:.2f} | {whole:.2f} | {own[0].megabytes:.0f} | {scores} |",
            flush=True,
        )


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("clutter", type=Path, help="a folder of land scenes, as .tif")
    parser.add_argument("--model", default="ship")
    parser.add_argument("--peer", type=Path, help="its weights, from unseen.py or learning.py")
    parser.add_argument("--peer-data", type=Path, help="the YAML file that it was trained with")
    parser.add_argument("--slices", nargs="+", default=["960:640"], help="SLICE:INPUT")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--rotated", action="store_true", help="for a rotated model and peer")
    parser.add_argument("--sentinel1", type=Path, metavar="SAFE", help="a GRD product's metadata")
    args = parser.parse_args()

    labels = read_labels(args.data, rotated=args.rotated)
    samples, classes = labels.splits["test"], labels.classes()
    args.work.mkdir(parents=True, exist_ok=True)
    pixels, truth = pave(samples, classes, args.rotated)
    paved = write_scene(args.work / "paved.tif", pixels, PAVED_SIDE)
    water, ships = open_sea(samples, classes, args.rotated, land_of(args.clutter))
    scenes = {write_scene(args.work / "sea.tif", water, SEA_SIDE): ships, paved: truth}
    # The scores are against this set's labels, so its label offset is added to our boxes.
    offset = Checkpoint.read(args.model.replace(".onnx", ".pth")).label_offset(labels)
    ours = (sys.executable, HERE / "ours_detect.py", "--offset", *offset, "--model", args.model)

    def peer(engine: str, size: object, *rest: object) -> tuple:
        script = HERE / "peers/ultralytics_detect.py"
        command = (args.peer_python, script, args.peer, args.peer_data)
        options = (
            "--engine",
            engine,
            "--size",
            size,
            "--task",
            "obb" if args.rotated else "detect",
        )
        if engine != "torch" and not args.peer.with_name(f"{engine}_{size}").exists():
            measured(*command, *options)
        return (*command, *rest, *options)

    for scene, own in scenes.items() if "scenes" in args.only else ():
        commands = {"sar-aircraft": (*ours, scene, "--min-score", 0.05)}
        commands["sar-aircraft --no-screen"] = (*commands["sar-aircraft"], "--no-screen")
        for engine, slicing in itertools.product(("float", "int8"), args.slices):
            side, size = slicing.split(":")
            name = f"SAHI, OpenVINO {engine}, {side} px slices at {size}"
            commands[name] = peer(engine, size, scene, "--slice", side, "--min-score", 0.05)
        race(f"{scene.name}, {len(own.labels)} objects", commands, [own], args.rounds)

    for scene, own in scenes.items() if "screen" in args.only else ():
        print(f"{scene.name}: {screen_losses(args.model, scene, own)}", flush=True)

    if args.sentinel1:
        product = write_sentinel1(args.work / "sentinel1.zip", args.sentinel1, water)
        names = [name for name in zipfile.ZipFile(product).namelist() if name.endswith(".tiff")]
        alone = (sys.executable, "-c", _READ_ALONE, *(f"/vsizip/{product}/{n}" for n in names))
        out = ("--out", product.with_suffix(".geojson"))
        detect = (*OURS, "detect", product, "--model", args.model, *out)
        runs = [(measured(*alone), measured(*detect)) for _ in range(args.rounds)]
        for name, own in zip(("Reading alone", "detect"), zip(*runs, strict=True), strict=True):
            seconds = statistics.median(run.seconds for run in own)
            print(f"{product.name}: {name} takes {seconds:.1f} s and {own[0].megabytes:.0f} MB")

    if "images" in args.only:
        images = [sample.image for sample in samples]
        commands = {"sar-aircraft": (*ours, *images)}
        # At this size the peer sees a typical image at its own scale, as we do.
        size = 32 * round(np.median([max(each.width, each.height) for each in samples]) / 32)
        for engine in ("torch", "int8"):
            commands[f"Ultralytics, {engine}, {size} px"] = peer(engine, size, *images)
        truths = [sample.truth(classes, args.rotated) for sample in samples]
        race(
            f"{len(images)} single images, at each side's own threshold",
            commands,
            truths,
            args.rounds,
        )
        command = (
            *OURS,
            "detect",
            images[0],
            "--model",
            args.model,
            "--out",
            args.work / "one.csv",
        )
        seconds = statistics.median(measured(*command).seconds for _ in range(5))
        print(f"\nOne image through the command line, whole process: {seconds:.2f} s")

    if "grid" in args.only:
        options = (paved, "--min-score", 0.05, "--tile")
        tiles = {
            f"Tiles up to {tile} px": (*ours, *options, tile) for tile in (800, 1300, 2100, 3072)
        }
        race("Moving the tile grid", tiles, [truth], 1)

    if "huge" in args.only:
        print("\n| Scene | Whole command (s) | Mpx/s | Memory (MB) |\n|---|---|---|---|")
        for side in (PAVED_SIDE, HUGE_SIDE // 2, HUGE_SIDE):
            scene = write_scene(args.work / f"paved_{side}.tif", pixels, side)
            run = measured(
                *OURS,
                "detect",
                scene,
                "--model",
                args.model,
                "--out",
                scene.with_suffix(".geojson"),
            )
            speed = side * side / 1e6 / run.seconds
            print(f"| {side:,} px square | {run.seconds:.1f} | {speed:.0f} | {run.megabytes:.0f} |")


if __name__ == "__main__":
    main()
