"""Single label files as other tools write them, for sets that the tests lay out themselves."""

import json

import numpy as np
from builders import HEIGHT, WIDTH, write, write_image

from sar_aircraft.labels.formats import read_labels

BOX = (10, 20, 50, 60)
YOLO_LINE = "0 0.15 0.4 0.2 0.4\n"  # The same box, in an image of WIDTH x HEIGHT.


def bndbox(box=BOX):
    tags = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
    return "<bndbox>" + "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags) + "</bndbox>"


def voc_text(shape=None, name="ship", size=None):
    stated = "<size><width>{}</width><height>{}</height></size>".format(*size) if size else ""
    return (
        f"<annotation>{stated}<object><name>{name}</name>{shape or bndbox()}</object></annotation>"
    )


def coco_text(file_names, box=BOX, size=(WIDTH, HEIGHT), top=None, **annotation):
    x1, y1, x2, y2 = box
    numbered = list(enumerate(file_names, 1))
    document = {
        "images": [
            {"id": n, "file_name": name, "width": size[0], "height": size[1]}
            for n, name in numbered
        ],
        "annotations": [
            {"image_id": n, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1], **annotation}
            for n, _ in numbered
        ],
        "categories": [{"id": 1, "name": "ship"}],
    }
    return json.dumps(document | (top or {}))


def lay_out(root, *paths, texts=None):
    """An image for each image's path, one ship for each label's path, and the given texts."""
    for path in paths:
        if path.endswith((".xml", ".txt")):
            write(root / path, voc_text() if path.endswith(".xml") else YOLO_LINE)
        else:
            write_image(root / path)
            with (root / path).open("ab") as file:  # No two images are copies.
                file.write(path.encode())
    for path, text in (texts or {}).items():
        write(root / path, text)
    return root


def names_by_split(root, **options):
    splits = read_labels(root, **options).splits
    return {split: [sample.name for sample in samples] for split, samples in splits.items()}


def only_object(root, **options):
    ((found,),) = (sample.objects for sample in read_labels(root, **options).samples)
    return found


def corner_set(found):
    return {tuple(point) for point in np.reshape(found.outline, (-1, 2)).round(2).tolist()}
