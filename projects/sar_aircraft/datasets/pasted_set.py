"""Pasted scenes as a data set on disk, to look at or to train other tools on."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from sar_aircraft.datasets.transforms.paste import Paster
from sar_aircraft.errors import UserError
from sar_aircraft.files import atomic_folder
from sar_aircraft.imagery.model_input import GREY
from sar_aircraft.labels.formats.output import Output
from sar_aircraft.labels.formats.xml import voc_document
from sar_aircraft.labels.label_set import LabelSet


def write_pasted_set(
    paster: Paster, scenes: LabelSet, folder: Path, copies: int, seed: int
) -> LabelSet:
    """VOC copies of a set's training scenes, each with its own objects and other chips."""
    if folder.resolve().is_relative_to(scenes.root):
        raise UserError(f"{folder}: lies inside the data set, and would be read as part of it.")
    written = LabelSet(folder, "voc", {"train": []})
    with atomic_folder(folder) as scratch:
        output = Output(
            replace(scenes, splits={"train": scenes.splits.get("train", [])}), scratch, False
        )
        for number, (_, stem, sample) in enumerate(output.each()):
            pixels = GREY.load(sample.scene)
            for copy in range(copies):
                rng = np.random.default_rng([seed, number, copy])
                image, added = paster.paste(pixels, sample.boxes, rng)
                marked = (found._replace(extras={"voc": ["<pasted>1</pasted>"]}) for found in added)
                name = f"pasted_{stem}_{copy}"
                both = replace(sample, name=name, objects=(*sample.objects, *marked))
                output.write(f"JPEGImages/{name}.png", cv2.imencode(".png", image)[1].tobytes())
                output.write(f"Annotations/{name}.xml", voc_document(f"{name}.png", both))
                written.splits["train"].append(both)
        if not any(o.extras.get("voc") for sample in written.samples for o in sample.objects):
            raise UserError(
                f"{scenes.root}: its training scenes have no free, dark ground for a chip."
            )
    return written
