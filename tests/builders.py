"""Small data sets in each format's real layout, and short runs of the command line."""

import itertools
import json
from pathlib import Path

import cv2
import numpy as np
import rasterio

from sar_aircraft.cli import main
from sar_aircraft.labels.formats.xml import voc_document
from sar_aircraft.labels.label_set import Sample, outlined

WIDTH, HEIGHT = 200, 100
# By image. The third has no objects.
OBJECTS = {
    "a": [("A220", (10, 20, 50, 60)), ("Boeing737", (100, 10, 160, 90))],
    "b": [("A220", (0, 0, 40, 30))],
    "c": [],
}
NAMES = ["Boeing737", "A220"]


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def write_image(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(0).integers(1, 255, (HEIGHT, WIDTH), np.uint8)
    cv2.imencode(path.suffix.lower(), pixels)[1].tofile(path)


def write_raster(path, bands, **profile):
    bands = bands.reshape(-1, *bands.shape[-2:])
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, dtype=bands.dtype, **profile
    ) as file:
        file.write(bands)
    return path


def voc(root):
    for stem, objects in OBJECTS.items():
        write_image(root / "JPEGImages" / f"{stem}.jpg")
        body = "".join(
            f"<object>\n<name>{name}</name><bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
            f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>\n"
            for name, (x1, y1, x2, y2) in objects
        )
        head = "<filename>wrong.jpg</filename><size><width>1</width><height>1</height></size>"
        write(root / "Annotations" / f"{stem}.xml", f"<annotation>{head}\n{body}</annotation>")
    return root


def gaofen(root):
    for stem, objects in OBJECTS.items():
        write_image(root / "images" / f"{stem}.tif")
        body = "".join(
            f"<object><possibleresult><name>{name.replace('737', '737-800')}</name>"
            + "</possibleresult><points>"
            + "".join(
                f"<point>{x:f}, {y:f}</point>"
                for x, y in ((x1, y1), (x1, y2), (x2, y2), (x2, y1), (x1, y1))
            )
            + "</points></object>\n"
            for name, (x1, y1, x2, y2) in objects
        )
        write(root / "gt" / f"{stem}.xml", f"<annotation><objects>{body}</objects></annotation>")
    write_image(root / "unlabelled" / "z.tif")
    write(root / "submission_examples" / "z.xml", "<annotation><objects/></annotation>")
    return root


def yolo(root, images="images/train", labels="labels/train", listed="images/train"):
    for stem, objects in OBJECTS.items():
        write_image(root / images / f"{stem}.PNG")
        rows = (
            f"{NAMES.index(name)} {(x1 + x2) / 2 / WIDTH} {(y1 + y2) / 2 / HEIGHT} "
            f"{(x2 - x1) / WIDTH} {(y2 - y1) / HEIGHT}\n"
            for name, (x1, y1, x2, y2) in objects
        )
        write(root / labels / f"{stem}.txt", "".join(rows))
    write(root / "data.yaml", f"path: /another/machine\ntrain: {listed}\nnames: {NAMES}\n")
    return root


def roboflow(root):
    return yolo(root, "train/images", "train/labels", "../train/images")


def coco(root, split="train", ids=(7, 3)):
    document = {
        "categories": [{"id": i, "name": name} for i, name in zip(ids, NAMES, strict=True)],
        "images": [{"id": n, "file_name": f"{stem}.jpg"} for n, stem in enumerate(OBJECTS)],
        "annotations": [
            {
                "image_id": n,
                "category_id": ids[NAMES.index(name)],
                "bbox": [x1, y1, x2 - x1, y2 - y1],
            }
            for n, objects in enumerate(OBJECTS.values())
            for name, (x1, y1, x2, y2) in objects
        ],
    }
    for stem in OBJECTS:
        write_image(root / f"{split}2017" / f"{stem}.jpg")
    write(root / "annotations" / f"instances_{split}2017.json", json.dumps(document, indent=1))
    return root


def dota(root):
    for stem, objects in OBJECTS.items():
        write_image(root / "images" / f"{stem}.png")
        rows = (
            f"{x1} {y1} {x2} {y1} {x2} {y2} {x1} {y2} {name} 0\n"
            for name, (x1, y1, x2, y2) in objects
        )
        write(root / "labelTxt" / f"{stem}.txt", "imagesource:GF\ngsd:0.5\n" + "".join(rows))
    return root


def scene_set(root, scenes, **lists):
    """VOC from {name: (pixels or None, objects)}, with the split lists given."""
    for name, (pixels, objects) in scenes.items():
        image = root / "JPEGImages" / (name if "." in name else f"{name}.png")
        height, width = (256, 256) if pixels is None else pixels.shape
        if pixels is not None:
            image.parent.mkdir(parents=True, exist_ok=True)
            cv2.imencode(image.suffix, pixels)[1].tofile(image)
        document = voc_document(image.name, Sample(name, image, width, height, tuple(objects)))
        write(root / "Annotations" / f"{image.stem}.xml", document.decode())
    for split, names in lists.items():
        write(root / f"ImageSets/Main/{split}.txt", "\n".join(names))
    return root


def crop(scene, x, y, side=256):
    """A square of a (pixels, objects) scene, with the objects that lie wholly in it."""
    pixels, objects = scene
    moved = (o._replace(box=tuple((np.array(o.box) - (x, y, x, y)).tolist())) for o in objects)
    inside = [found for found in moved if min(found.box) >= 0 and max(found.box) <= side]
    return pixels[y : y + side, x : x + side], inside


def replace_in(path: Path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


PAPER = "improved_yolov5/improved_yolov5_n.py"
FAST = "fast/compact.py"
TINY = {
    PAPER: ["model_input.size=64", "train_dataloader.batch_size=3", "train_cfg.val_interval=1"],
    FAST: [
        "model.backbone.widths=[8,16,16,16]",
        "model.backbone.depths=[0,1,0,0]",
        "model.neck.in_channels=[16,16,16]",
        "model.bbox_head.in_channels=16",
        "train_dataloader.dataset.canvas=96",
        "train_dataloader.dataset.epoch_views=60",
        "train_dataloader.batch_size=4",
        "train_cfg.val_interval=1",
    ],
}
ROTATED, R3DET, RECOGNIZER = "rotated/compact.py", "rotated/r3det.py", "recognition/parallel.py"
TINY[ROTATED], TINY[R3DET] = [*TINY[FAST], "model.neck.channels=16"], TINY[FAST]
TINY[RECOGNIZER] = [
    "model.side=32",
    "model.n1.widths=[8,8,8,8]",
    "model.n2.widths=[8,16,16,16]",
    "model.n2.depths=[0,0,0,0]",
    "train_dataloader.batch_size=32",
]


def train_arguments(config, data, folder, *options, epochs=1, flags=()):
    settings = [*TINY.get(config, ()), f"train_cfg.max_epochs={epochs}", *options]
    arguments = [config, "--data", data, "--work-dir", folder, *flags, "--cfg-options", *settings]
    return list(map(str, arguments))


def train(*arguments, **options):
    return main(["train", *train_arguments(*arguments, **options)])


def run(*arguments):
    return main(list(map(str, arguments)))


def only_message(capsys):
    """What a refused command said. It must be one line."""
    (line,) = capsys.readouterr().err.splitlines()
    return line


SHAPES = {
    "bar": [(0.1, 0.5, 0.9, 0.5)],
    "post": [(0.5, 0.1, 0.5, 0.9)],
    "cross": [(0.1, 0.1, 0.9, 0.9), (0.1, 0.9, 0.9, 0.1)],
    "gate": [(0.15, 0.15, 0.15, 0.85), (0.85, 0.15, 0.85, 0.85), (0.15, 0.15, 0.85, 0.15)],
}


def shape_chip(rng, name=None, ground=15):
    """Bright lines in speckle; only speckle without a name."""
    height, width = rng.integers(36, 48, 2).tolist()
    level = np.full((height, width), ground, np.uint8)
    for line in SHAPES.get(name, ()):
        start, end = np.rint(np.reshape(line, (2, 2)) * (width, height)).astype(int).tolist()
        cv2.line(level, start, end, 150, 3)
    return (level * rng.rayleigh(0.8, level.shape)).clip(1, 255).astype(np.uint8)


def chip_folders(root, counts, seed=0):
    rng = np.random.default_rng(seed)
    for name, count in counts.items():
        (root / name).mkdir(parents=True)
        for number in range(count):
            cv2.imwrite(str(root / name / f"{name}{number}.png"), shape_chip(rng, name))
    return root


def ship_scene(rng, side=160):
    """Thin bright rectangles at any angle, some side by side, with their corners as labels."""
    level, objects = np.full((side, side), 20, np.uint8), []
    for centre in itertools.product(range(40, side, 80), repeat=2):
        angle, length = rng.uniform(0, 180), rng.uniform(30, 46)
        across = np.array([-np.sin(np.radians(angle)), np.cos(np.radians(angle))])
        for place in range(rng.integers(1, 3)):
            middle = centre + rng.uniform(-2, 2, 2) + 18 * place * across
            corners = cv2.boxPoints((middle.tolist(), (length, 10), angle))
            cv2.fillConvexPoly(level, np.rint(16 * (corners - 0.5)).astype(int), 160, shift=4)
            objects.append(outlined("ship", corners.ravel().round(2).tolist()))
    return (level * rng.rayleigh(0.8, level.shape)).clip(1, 255).astype(np.uint8), objects
