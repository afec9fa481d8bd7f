import argparse
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from sar_aircraft.cli.arguments import (
    Commands,
    add_backend_argument,
    add_known_argument,
    add_values_argument,
    announce_export,
    load_recognizer,
)
from sar_aircraft.errors import UserError


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("detect", help="find objects in scenes of any size")
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="images or folders")
    parser.add_argument(
        "--model", required=True, help="aircraft, ship, ship-rotated, a checkpoint or an .onnx file"
    )
    parser.add_argument(
        "--out",
        type=Path,
        action="append",
        required=True,
        metavar="FILE",
        help=".csv, .json (COCO), .geojson, .gpkg, .xml (Gaofen), .png or .html; may be repeated",
    )
    parser.add_argument("--min-score", type=float, metavar="S", help="default: the model's own")
    add_values_argument(parser)
    parser.add_argument(
        "--resolution", type=float, metavar="METRES", help="of a pixel, instead of the file's"
    )
    parser.add_argument(
        "--recognizer", metavar="MODEL", help="let this recogniser name the type of what is found"
    )
    add_known_argument(parser)
    add_backend_argument(parser)
    parser.add_argument("--tile", type=int, metavar="PIXELS", help="the largest tile's side")
    parser.add_argument(
        "--ray",
        nargs="?",
        const="local",
        metavar="ADDRESS",
        help="spread the scenes over the Ray cluster at ADDRESS (or auto), or over a local one",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from sar_aircraft.inference.batch import Job, Outcome, attempt
    from sar_aircraft.inference.cluster import detect_on_ray
    from sar_aircraft.inference.detector import Detector, check_settings
    from sar_aircraft.shipped import find_model

    check_settings(args.min_score, args.resolution, args.tile)
    settings = {key: getattr(args, key) for key in ("min_score", "values", "resolution", "tile")}
    job = Job(args.inputs, args.out, args.model, args.backend, settings)
    if args.known and not args.recognizer:
        raise UserError("--known adds chips to a recogniser: give --recognizer too.")
    if args.recognizer:
        job.refine = load_recognizer(args.recognizer, args).retype
    announce_export(args.model, args.backend)
    detector = Detector.load(args.model, args.backend)
    card, engine = detector.card, detector.backend.name
    lowest = card.threshold if args.min_score is None else args.min_score
    print(f"{args.model}: {card.precision} on {engine}, scores from {lowest:.3g}")
    if card.notice:
        print(card.notice)

    def here(images: Sequence[Path]) -> Iterator[tuple[Path, Outcome]]:
        for image in images:
            with tqdm(desc=image.name, unit="tile", delay=2, mininterval=1, leave=False) as bar:
                outcome = attempt(detector, image, settings, partial(_advance, bar))
            yield image, outcome

    model = find_model(args.model, exported=engine not in ("torch", "cuda"))
    worker = partial(detect_on_ray, args.ray, model, engine, settings) if args.ray else here
    counts: Counter[str] = Counter()
    for number, outcome in enumerate(job.run(worker), 1):
        place = f"[{number}/{len(job.scenes)}] " if job.is_many else ""
        if not isinstance(outcome, str):
            counts.update(outcome.names)
            print(f"{place}{outcome.image}: {len(outcome)} found; {outcome.note}", flush=True)
        elif job.is_many:
            print(f"{place}error: {outcome}", file=sys.stderr, flush=True)

    written = job.write()
    if job.resumed:
        print(f"{job.resumed} scenes were taken from an earlier run.")
    if written:
        by_type = ", ".join(f"{count} {name}" for name, count in counts.most_common())
        files = ", ".join(map(str, written[:7])) + (", ..." if len(written) > 7 else "")
        print(f"Found {by_type or 'nothing'}. Wrote {files}")
    if job.failures and job.is_many:
        raise UserError(
            f"{len(job.failures)} of {len(job.scenes)} scenes failed, as listed above. "
            "Mend them and run this again: the others will not be redone."
        )
    if job.failures:
        raise UserError(job.failures[0])


def _advance(bar: Any, done: int, total: int) -> None:
    bar.total = total
    bar.update(done - bar.n)
