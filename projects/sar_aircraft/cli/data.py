import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from sar_aircraft.cli.arguments import (
    Commands,
    add_config_arguments,
    add_values_argument,
    config_for_run,
    require_positive,
)
from sar_aircraft.cli.io_arguments import add_bands_argument
from sar_aircraft.errors import UserError

if TYPE_CHECKING:
    from sar_aircraft.labels.label_set import LabelSet

_FORMATS = ("voc", "gaofen", "yolo", "yolo-obb", "coco", "dota", "folders")


def add_parser(commands: Commands) -> None:
    actions = commands.add_parser(
        "data", help="check, audit, browse, split, convert and make data sets"
    ).add_subparsers(required=True, metavar="ACTION")

    def add(name: str, text: str) -> argparse.ArgumentParser:
        parser = actions.add_parser(name, help=text, description=text)
        parser.add_argument("data", type=Path, metavar="DIR", help="a data set, as downloaded")
        return parser

    for run, text in (
        (check, "count and plot a set's labels, and list every problem"),
        (audit, "find repeated images, leaks between splits and conflicting labels"),
    ):
        parser = add(run.__name__, text)
        parser.add_argument("--json", action="store_true", help="print JSON, and draw nothing")
        parser.add_argument("--work-dir", type=Path, metavar="DIR", help="where pictures go")
        add_bands_argument(parser)
        parser.set_defaults(run=run)

    parser = actions.add_parser("browse", help="draw training samples as the network gets them")
    parser.add_argument("config", help="a config file, or a bundled one such as fast/compact.py")
    add_config_arguments(parser, several_sets=True)
    add_bands_argument(parser)
    parser.add_argument("--recipe", metavar="CONFIG", help="take all but the model from this one")
    parser.add_argument("--count", type=int, default=24, help="the number of samples (24)")
    parser.add_argument("--work-dir", type=Path, metavar="DIR", help="where pictures go")
    parser.set_defaults(run=browse)

    parser = add("split", "write a set anew, with repeats on one side and classes balanced")
    _add_output_arguments(parser, needs_format=False)
    parser.add_argument(
        "--shares", nargs=3, type=float, default=(8, 1, 1), metavar=("TRAIN", "VAL", "TEST")
    )
    parser.add_argument("--seed", type=int, default=0)
    add_bands_argument(parser)
    parser.set_defaults(run=split)

    parser = add("convert", "write a set in another format, without loss")
    _add_output_arguments(parser, needs_format=True)
    parser.set_defaults(run=convert)

    parser = actions.add_parser("paste", help="set typed chips into real scenes, to train on")
    parser.add_argument("chips", type=Path, metavar="CHIPS", help="a folder for each type")
    parser.add_argument(
        "data", type=Path, metavar="SCENES", help="a set with every object labelled"
    )
    parser.add_argument("out", type=Path, metavar="OUT", help="a new folder")
    parser.add_argument("--copies", type=int, default=10, help="of each training scene (10)")
    parser.add_argument("--seed", type=int, default=0)
    add_values_argument(parser)
    parser.set_defaults(run=paste)

    parser = actions.add_parser("simulate", help="write simulated scenes with VOC labels")
    parser.add_argument("out", type=Path, help="a folder, or FILE.tif for one georeferenced scene")
    parser.add_argument(
        "--scene",
        choices=("easy", "airport", "sea"),
        default="easy",
        help="easy (the default) is learnt in a minute; the others are made to be like real scenes",
    )
    parser.add_argument("--images", type=int, default=400)
    parser.add_argument("--size", type=int, help="side of a scene in pixels (256, 768 or 512)")
    parser.add_argument("--resolution", type=float, metavar="M", help="metres a pixel (1, 0.5, 10)")
    parser.add_argument("--seed", type=int, default=0)
    parser.set_defaults(run=simulate)


def _add_output_arguments(parser: argparse.ArgumentParser, *, needs_format: bool) -> None:
    parser.add_argument("out", type=Path, metavar="OUT", help="a new folder")
    parser.add_argument("--to", choices=_FORMATS, required=needs_format, help="the format to write")
    parser.add_argument("--link", action="store_true", help="link to the images; copy none")


def _inspected(args: argparse.Namespace) -> LabelSet:
    from sar_aircraft.labels.formats import inspect_labels

    return inspect_labels(args.data).read_as(bands=getattr(args, "bands", None))


def _picture_folder(args: argparse.Namespace, labels: LabelSet) -> Path | None:
    return args.work_dir if args.work_dir or args.json else _usual_folder(labels.root)


def _usual_folder(root: Path) -> Path:
    folder = Path("work_dirs", "data", root.name)
    # Pictures inside the set would be read as its images the next time; hidden ones are not.
    return Path(".sar-aircraft") if folder.resolve().is_relative_to(root) else folder


def _print_notes(labels: LabelSet) -> None:
    for note in labels.shown_notes():
        print(note, file=sys.stderr)


def check(args: argparse.Namespace) -> None:
    from sar_aircraft.evaluation import data_reports

    labels = _inspected(args)
    summary = data_reports.check(labels)
    if args.json:
        print(json.dumps(summary, indent=1))
    else:
        print(f"{labels.root}: {labels.format} labels\n\n{data_reports.counts_table(labels)}")
        for problem in labels.problems:
            print(f"{'error' if problem.is_error else 'note'}: {problem}")
    if labels.samples and (folder := _picture_folder(args, labels)):
        data_reports.save_check_pictures(labels, folder)
        print(f"Box shapes and a contact sheet: {folder}", file=sys.stderr if args.json else None)
    if errors := [problem for problem in labels.problems if problem.is_error]:
        raise UserError(f"{errors[0]} (1 of {len(errors)} errors)")
    if not args.json:
        print("No errors.")


def audit(args: argparse.Namespace) -> None:
    from sar_aircraft.evaluation import data_reports
    from sar_aircraft.labels.audit.findings import Audit

    labels = _inspected(args)
    if not labels.samples:
        labels.require_no_errors()
    _print_notes(labels)
    found = Audit.of(labels)
    summary = data_reports.audit_summary(found)
    print(json.dumps(summary, indent=1) if args.json else data_reports.audit_text(found))
    if folder := _picture_folder(args, labels):
        data_reports.save_audit_evidence(found, labels, folder)
        print(f"The evidence: {folder}", file=sys.stderr if args.json else None)


def browse(args: argparse.Namespace) -> None:
    require_positive(args, "count")
    from sar_aircraft.apis.browse import browse as draw_samples
    from sar_aircraft.apis.data_sets import roots_of

    cfg = config_for_run(args)
    folder = args.work_dir or _usual_folder(Path(roots_of(cfg)[0]).resolve())
    for sheet in draw_samples(cfg, folder, args.count):
        print(f"Wrote {sheet}")


def split(args: argparse.Namespace) -> None:
    from sar_aircraft.labels.splits import split_anew

    labels = _inspected(args)
    labels.require_no_errors()
    for name in labels.withheld:  # In another split, its images would pass for empty ones.
        count = len(labels.splits.pop(name))
        print(f"The {count} {name} images with no labels are left out.", file=sys.stderr)
    if not labels.samples:
        raise UserError(f"{labels.root}: has no labelled image to split.")
    _write(split_anew(labels, args.shares, args.seed), args)


def convert(args: argparse.Namespace) -> None:
    from sar_aircraft.labels.splits import listed_twice

    labels = _inspected(args)
    labels.problems += listed_twice(labels)
    _write(labels, args)


def _write(labels: LabelSet, args: argparse.Namespace) -> None:
    from sar_aircraft.evaluation.data_reports import counts_table
    from sar_aircraft.labels.formats import write_labels
    from sar_aircraft.labels.formats.writing import writable_format
    from sar_aircraft.labels.label_set import KEPT_FILE

    form = args.to or writable_format(labels.format)
    kept = write_labels(labels, args.out, form, link_images=args.link)
    _print_notes(labels)
    print(f"Wrote {args.out} as {form}.\n\n{counts_table(labels)}")
    if kept:
        what = ", ".join(f"{count} {name}" for name, count in kept.items())
        print(f"{form} has no place for {what}. They are in {KEPT_FILE}, which other tools ignore.")


def paste(args: argparse.Namespace) -> None:
    if args.copies < 1 or args.seed < 0:
        raise UserError("Expected at least one copy, and a seed that is not negative.")
    from sar_aircraft.datasets.pasted_set import write_pasted_set
    from sar_aircraft.datasets.transforms.paste import Paster
    from sar_aircraft.evaluation.data_reports import counts_table
    from sar_aircraft.files import require_new_folder
    from sar_aircraft.labels.formats import read_labels

    require_new_folder(args.out)
    scenes = read_labels(args.data).read_as(args.values)
    if partial := [s for s in scenes.samples if s.proposals or s.reviewed_area is not None]:
        raise UserError(
            f"{partial[0].image}: is only partly reviewed, and pasting needs every object "
            "labelled. Finish its review, or paste in training with fast/pasted_aircraft.py."
        )
    _print_notes(scenes)
    written = write_pasted_set(Paster.read(args.chips), scenes, args.out, args.copies, args.seed)
    print(f"{counts_table(written)}\nWrote {args.out}: pasted, so no score on it is evidence.")


def simulate(args: argparse.Namespace) -> None:
    from sar_aircraft.datasets.simulator import write_simulated_geotiff, write_simulated_set

    if args.out.suffix.lower() in (".tif", ".tiff"):
        write_simulated_geotiff(args.out, args.size, args.seed, args.scene, args.resolution)
    else:
        write_simulated_set(
            args.out, args.images, args.size, args.seed, args.scene, args.resolution
        )
    print(f"Wrote {args.out}: simulated, not real radar data.")
