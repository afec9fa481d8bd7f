"""DOTA's text: four corners, a class and a difficulty on each line."""

import re
from collections.abc import Iterator
from pathlib import Path

from sar_aircraft.labels.class_names import canonical_name
from sar_aircraft.labels.formats.layout import Layout, read_lines
from sar_aircraft.labels.formats.output import Output, four_corners, number_text
from sar_aircraft.labels.formats.pairing import find_label_files, read_pairs
from sar_aircraft.labels.formats.samples import Placed, add_sample, open_sample
from sar_aircraft.labels.label_set import LabelSet, outlined
from sar_aircraft.labels.problems import LabelError, Place, parse_number

_HEADERS = ("imagesource", "gsd", "acquisition")
_LINE = re.compile(r"([-+.\deE]+[^\S\n]+){8}(?![-+.\deE]+(\s|$))\S")


def recognises(start: str) -> bool:
    """YOLO's lines are numbers alone, and DOTA's ninth word is a name."""
    return start.lower().startswith(_HEADERS) or bool(_LINE.match(start))


def is_dota_folder(folder: Path) -> bool:
    return any(part.lower().startswith(("labeltxt", "annfiles")) for part in folder.parts[-2:])


def find(layout: Layout) -> list[Path]:
    return find_label_files(layout, ".txt", recognises, lambda folder, _: is_dota_folder(folder))


def read(layout: Layout, files: list[Path]) -> LabelSet:
    labels = LabelSet(layout.root, "dota")

    def read_one(path: Path, image: Path, splits: list[str]) -> None:
        lines = read_lines(path)
        header = [line for _, line in lines if line.lower().startswith(_HEADERS)]
        extras = {"dota": header} if header else {}
        sample = open_sample(layout, labels, image, Place(path), extras=extras)
        rows = [(place, line) for place, line in lines if line not in header]
        add_sample(labels, splits, sample, list(_objects(rows, labels)))

    return read_pairs(layout, files, labels, recognises, read_one)


def _objects(rows: list[tuple[Place, str]], labels: LabelSet) -> Iterator[Placed]:
    for place, line in rows:
        with labels.going_on():
            words = line.split()
            if len(words) < 9:
                raise LabelError(
                    place,
                    f"found {len(words)} values, expected `x1 y1 x2 y2 x3 y3 x4 y4 class "
                    "difficult`. Mend the label.",
                )
            corners = [parse_number(word, place) for word in words[:8]]
            level = words.pop() if len(words) > 9 and words[-1] in ("0", "1", "2") else "0"
            name = canonical_name(" ".join(words[8:]))
            extras = {"dota": level} if level == "2" else {}  # 2 marks what tiling has cut.
            yield place, outlined(name, corners, difficult=level != "0", extras=extras)


def write(output: Output) -> None:
    for split, stem, sample in output.each():
        output.place_image(sample, f"{split}/images/{stem}")
        lines = list(sample.extras.get("dota", ()))
        for found in sample.objects:
            corners = " ".join(map(number_text, four_corners(found)))
            level = found.extras.get("dota", int(found.difficult))
            lines.append(f"{corners} {'-'.join(found.name.split())} {level}")
        output.write(f"{split}/labelTxt/{stem}.txt", "".join(f"{line}\n" for line in lines))
