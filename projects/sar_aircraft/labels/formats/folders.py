"""Class folders: each image is one object, of the class that its folder names."""

import math
from pathlib import Path

import cv2

from sar_aircraft.errors import UserError
from sar_aircraft.geo.gdal import IMAGE_SUFFIXES
from sar_aircraft.imagery.model_input import ModelInput, is_grey
from sar_aircraft.labels.class_names import canonical_name
from sar_aircraft.labels.formats.layout import Layout
from sar_aircraft.labels.formats.naming import IMAGE_FOLDER, is_split_name, split_named_in
from sar_aircraft.labels.formats.output import Output, file_name_for
from sar_aircraft.labels.formats.samples import add_sample, open_sample
from sar_aircraft.labels.label_set import LabelledObject, LabelSet, Sample
from sar_aircraft.labels.problems import Place


def class_folders(layout: Layout) -> dict[Path, str]:
    """For each folder of images, the first name on its path that is no split nor `images`."""
    names = {
        folder: [
            p for p in layout.parts(folder) if not (IMAGE_FOLDER.fullmatch(p) or is_split_name(p))
        ]
        for folder in dict.fromkeys(image.parent for image in layout.files(*IMAGE_SUFFIXES))
    }
    names = {folder: parts for folder, parts in names.items() if parts}
    # An archive often unpacks into one more folder, which all share.
    while len({parts[0] for parts in names.values()}) == 1 and min(map(len, names.values())) > 1:
        names = {folder: parts[1:] for folder, parts in names.items()}
    return {folder: canonical_name(parts[0]) for folder, parts in names.items()}


def read(layout: Layout) -> LabelSet:
    labels, classes = LabelSet(layout.root, "folders"), class_folders(layout)
    for folder, by_stem in layout.images.items():
        if folder not in classes:
            labels.note(
                Place(folder), f"{len(by_stem)} images are in no class folder, and not used."
            )
            continue
        split = split_named_in(filter(is_split_name, layout.parts(folder))) or "train"
        for image in (image for images in by_stem.values() for image in images):
            sample = open_sample(layout, labels, image, Place(image), ignores_exif=True)
            whole = LabelledObject(classes[folder], _whole_image(sample))
            add_sample(labels, [split], sample, [(Place(folder), whole)])
    return labels


def _whole_image(sample: Sample) -> tuple[float, float, float, float]:
    return 0.0, 0.0, float(sample.width), float(sample.height)


def is_chip(sample: Sample) -> bool:
    return [found.box for found in sample.objects] == [_whole_image(sample)]


def write(output: Output) -> None:
    """An image that is one object is copied. From any other, each box is cut as an 8-bit chip."""
    folders = {name: file_name_for(name.replace("/", "")) for name in output.classes}
    if len({folder.casefold() for folder in folders.values()}) < len(folders):
        raise UserError(
            f"Two of the classes {', '.join(folders)} would share a folder. Rename one."
        )
    has_splits = set(output.labels.splits) != {"train"}
    for split, stem, sample in output.each():
        if not sample.has_image:
            raise UserError(f"{sample.image} is missing, and class folders hold only images.")
        top = f"{split}/" if has_splits else ""
        if is_chip(sample):
            output.place_image(sample, f"{top}{folders[sample.objects[0].name]}/{stem}")
            continue
        pixels = ModelInput(1 if is_grey(sample.scene) else 3, scale=1).load(sample.scene)
        for number, found in enumerate(sample.objects, 1):
            x1, y1, x2, y2 = (max(0, side) for side in found.box)
            chip = pixels[int(y1) : math.ceil(y2), int(x1) : math.ceil(x2)]
            encoded = cv2.imencode(".png", chip if chip.ndim == 2 else chip[..., ::-1])[1]
            output.write(f"{top}{folders[found.name]}/{stem}_{number}.png", encoded.tobytes())
