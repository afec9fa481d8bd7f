"""Write a data set into a new folder, and prove it by reading it back."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sar_aircraft.errors import UserError
from sar_aircraft.files import atomic_folder
from sar_aircraft.labels.formats import coco, dota, folders, kept, xml, yolo
from sar_aircraft.labels.formats.output import Output
from sar_aircraft.labels.formats.reading import inspect_labels
from sar_aircraft.labels.label_set import LabelSet, Sample

WRITERS: dict[str, Callable[[Output], None]] = {
    "voc": xml.write_voc,
    "gaofen": xml.write_gaofen,
    "yolo": yolo.write,
    "yolo-obb": partial(yolo.write, oriented=True),
    "coco": coco.write,
    "dota": dota.write,
    "folders": folders.write,
}


def writable_format(format: str) -> str:
    """The format itself; or, for one that is only read, the closest that can be written."""
    return format if format in WRITERS else "voc" if format == "hrsc" else "coco"


def _counts(sample: Sample) -> tuple[int, int]:
    return len(sample.objects), len(sample.product.images) if sample.product else 1


def write_labels(
    labels: LabelSet, folder: Path, format: str, *, link_images: bool = False
) -> Counter[str]:
    """Gives how much of what the format has no place for, and went into the side file."""
    labels.require_no_errors()
    format = writable_format(format)
    if folder.resolve().is_relative_to(labels.root):
        raise UserError(f"{folder}: lies inside the data set, and would be read as part of it.")
    with atomic_folder(folder) as scratch:
        output = Output(labels, scratch, link_images)
        if format == "coco" or labels.in_fractions != format.startswith("yolo"):
            output.require_sizes()
        try:
            WRITERS[format](output)
        except ValueError as error:  # Such as a control character in a name, for XML.
            raise UserError(f"{labels.root}: cannot be written as {format} ({error}).") from error
        if format == "folders" and not all(map(folders.is_chip, labels.samples)):
            return Counter()
        if format not in ("voc", "coco"):  # These two state the size of an absent image.
            kept.keep_sizes(scratch, output.written)
        written = inspect_labels(scratch)
        counts = {sample.path.stem: _counts(sample) for sample in written.samples}
        for name, sample in output.written.items():
            if counts.get(name) != _counts(sample):
                raise UserError(
                    f"{sample.path}: its labels or bands do not read back whole as {format}. "
                    f"{' '.join(written.shown_notes(1)).replace(str(scratch), str(folder))}"
                )
        return kept.keep_differences(labels, output.written, written, output.classes)
