"""Time `data check` and `data audit`, whole process, and see how the audit grows with a set."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

import matplotlib
from common import OURS, argument_parser, measured

from sar_aircraft.datasets.simulator import write_simulated_set
from sar_aircraft.labels.formats import inspect_labels, write_labels


def timed(action: str, data: Path, work: Path) -> str:
    with tempfile.TemporaryDirectory() as cold:
        # No links are remembered, but Matplotlib keeps its list of fonts.
        os.environ.update(XDG_CACHE_HOME=cold, MPLCONFIGDIR=matplotlib.get_cachedir())
        run = measured(*OURS, "data", action, data, "--work-dir", work / "pictures")
    return f"{action} {run.seconds:.1f} s, {run.megabytes:.0f} MB"


def tenfold(data: Path, folder: Path) -> None:
    """Labels alone. Each copy has its boxes stretched, so that it is a set of other scenes."""
    labels = inspect_labels(data)
    splits = {
        name: [
            replace(
                sample,
                name=f"{copy}_{sample.image.name}",
                image=sample.image.with_name(f"{copy}_{sample.image.name}"),
                width=sample.width * copy,
                objects=tuple(
                    o._replace(box=(o.box[0] * copy, o.box[1], o.box[2] * copy, o.box[3]))
                    for o in sample.objects
                ),
            )
            for copy in range(1, 11)
            for sample in samples
        ]
        for name, samples in labels.splits.items()
    }
    write_labels(replace(labels, splits=splits), folder, "voc")


if __name__ == "__main__":
    args = argument_parser(__doc__).parse_args()
    if not (larger := args.work / "tenfold").exists():
        tenfold(args.data, larger)
    for data in (args.data, larger):
        print(f"{data}: {timed('check', data, args.work)}; {timed('audit', data, args.work)}")
    for count in (300, 3000):
        if not (data := args.work / f"simulated_{count}").exists():
            write_simulated_set(data, count, seed=count)
        figures = timed("audit", data, args.work)
        links = len((args.work / "pictures/links.csv").read_text().splitlines()) - 1
        print(f"{count} independent simulated scenes: {figures}; {links} links")
