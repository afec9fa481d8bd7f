import argparse
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sar_aircraft.cli.arguments import (
    Commands,
    add_backend_argument,
    add_device_argument,
    add_known_argument,
    add_values_argument,
    add_vouching_argument,
    announce_export,
    load_recognizer,
)
from sar_aircraft.cli.installation import require_writers
from sar_aircraft.cli.io_arguments import add_bands_argument, add_output_arguments
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.sources import is_video
from sar_aircraft.shipped import find_model

if TYPE_CHECKING:
    from sar_aircraft.inference.detector import Detector
    from sar_aircraft.inference.video.tracking import Refine


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("detect", help="find objects in scenes, or track them in video")
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="images, radar products, zips or folders; or one video file or stream address",
    )
    parser.add_argument(
        "--model", required=True, help="aircraft, ship, ship-rotated, a checkpoint or an .onnx file"
    )
    add_output_arguments(
        parser,
        ".csv, .json (COCO), .bbox.json (COCO results), .geojson, .gpkg, .xml (Gaofen), .png, "
        ".html or .tif (the scene, to lay under the map); "
        "for a video, .csv, .mp4, .mov, .mkv or .ts",
    )
    parser.add_argument(
        "--coco-ids",
        type=Path,
        metavar="FILE",
        help="for .bbox.json: the COCO file whose image and category ids the results use",
    )
    parser.add_argument(
        "--aoi",
        action="append",
        metavar="FILE",
        help="search only the polygons of this vector file, or the circle LON,LAT,RADIUS, and "
        "count for each; may be repeated",
    )
    parser.add_argument(
        "--exclude",
        action="append",
        metavar="FILE|land",
        help="do not search these polygons, or the land over 1 km from water; may be repeated",
    )
    parser.add_argument("--min-score", type=float, metavar="S", help="default: the model's own")
    parser.add_argument(
        "--time",
        metavar="ISO",
        help="when the scenes were acquired, as 2024-05-01T05:26Z; default: what each one says",
    )
    add_values_argument(parser)
    add_bands_argument(parser)
    parser.add_argument(
        "--resolution", type=float, metavar="METRES", help="of a pixel, instead of the file's"
    )
    parser.add_argument(
        "--zoom",
        nargs="?",
        const="1:10",
        type=_zoom_range,
        metavar="LOW:HIGH",
        help="the scale is unknown: objects may be this many times their size in training (1:10)",
    )
    parser.add_argument(
        "--recognizer", metavar="MODEL", help="let this recogniser name the type of what is found"
    )
    add_known_argument(parser)
    add_backend_argument(parser)
    add_device_argument(parser)
    add_vouching_argument(parser)
    parser.add_argument("--tile", type=int, metavar="PIXELS", help="the largest tile's side")
    parser.add_argument(
        "--no-screen",
        dest="screen",
        action="store_false",
        help="give the network all the ground, not only that near likely objects; slower",
    )
    parser.add_argument(
        "--ray",
        nargs="?",
        const="local",
        metavar="ADDRESS",
        help="spread the scenes over the Ray cluster at ADDRESS (or auto), or over a local one",
    )
    parser.set_defaults(run=run)


def _zoom_range(text: str) -> tuple[float, float]:
    low, colon, high = text.partition(":")
    try:
        return float(low), float(high if colon else low)
    except ValueError:
        raise argparse.ArgumentTypeError(f"found {text!r}, expected LOW:HIGH, as 1:10") from None


def run(args: argparse.Namespace) -> None:
    from sar_aircraft.inference.detector import check_settings

    check_settings(args.min_score, args.resolution, args.tile, args.zoom)
    if args.known and not args.recognizer:
        raise UserError("--known adds chips to a recogniser: give --recognizer too.")
    if args.config and args.ray:
        raise UserError("--ray cannot take --config. Export the model, and give the .onnx file.")
    if args.ray and args.device not in ("auto", "cpu", "cuda"):
        raise UserError(f"--ray gives each worker its device: give cpu or cuda, not {args.device}.")
    keys = ("min_score", "values", "resolution", "tile", "zoom", "screen")
    settings = {key: getattr(args, key) for key in keys}
    (_in_video if any(map(is_video, args.inputs)) else _in_scenes)(args, settings)


def _load(args: argparse.Namespace) -> tuple[Detector, Refine | None]:
    from sar_aircraft.inference.detector import Detector

    refine = load_recognizer(args.recognizer, args).retype if args.recognizer else None
    announce_export(args.model, args.backend)
    detector = Detector.load(args.model, args.backend, args.config, args.device)
    metadata = detector.metadata
    lowest = metadata.threshold if args.min_score is None else args.min_score
    print(
        f"{args.model}: {metadata.precision} on {detector.backend.name}, scores from {lowest:.3g}"
    )
    if metadata.notice:
        print(metadata.notice)
    return detector, refine


def _in_video(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    from sar_aircraft.cli.detect_video import write_tracks
    from sar_aircraft.inference.video.outputs import check_outputs
    from sar_aircraft.outputs import recording_outputs, require_replaceable

    if len(args.inputs) > 1 or args.ray:
        raise UserError("Give one video or stream at a time, with no other input and no --ray.")
    for flag in ("bands", "aoi", "exclude", "time"):
        if getattr(args, flag):
            raise UserError(f"--{flag} is for images and radar products, not for video.")
    check_outputs(args.out, args.inputs[0])
    for out in args.out:
        require_replaceable(out, overwrite=args.overwrite)
    detector, refine = _load(args)
    with recording_outputs(args.out):
        write_tracks(detector.track(args.inputs[0], refine=refine, **settings), args.out)


def _in_scenes(args: argparse.Namespace, settings: dict[str, Any]) -> None:
    from tqdm import tqdm

    from sar_aircraft.cli.detect_counts import count_lines
    from sar_aircraft.geo.areas import SearchArea
    from sar_aircraft.imagery.acquisition import parse_time, time_text
    from sar_aircraft.imagery.products import Product
    from sar_aircraft.inference.batch import Job, Outcome, Skipped, attempt, detect_here
    from sar_aircraft.inference.cluster import detect_on_ray
    from sar_aircraft.outputs import require_replaceable
    from sar_aircraft.results.writers.coco_results import CocoIds

    require_writers(args.out)
    inputs = [Path(given) for given in args.inputs]
    area = SearchArea.read(args.aoi, args.exclude)
    time = None if args.time is None else time_text(parse_time(args.time))
    settings = settings | {"bands": args.bands, "aoi": area, "time": time}
    coco_ids = CocoIds.read(args.coco_ids) if args.coco_ids else None
    job = Job(inputs, args.out, args.model, args.backend, settings, args.overwrite, coco_ids)
    for out in args.out:
        require_replaceable(out, overwrite=args.overwrite, inputs=_other_inputs(args))
    settings = job.settings
    detector, job.refine = _load(args)
    engine = detector.backend.name

    def with_bar(image: Product) -> Outcome:
        with tqdm(desc=image.name, unit="tile", delay=2, mininterval=1, leave=False) as bar:
            return attempt(detector, image, settings, partial(_advance, bar))

    # Threads must not share the polygons of an area.
    here = partial(detect_here, with_bar, 1 if area else detector.backend.streams)
    model = find_model(args.model, exported=engine not in ("torch", "cuda"))
    worker = partial(detect_on_ray, args.ray, model, engine, settings) if args.ray else here
    for number, outcome in enumerate(job.run(worker), 1):
        place = f"[{number}/{len(job.scenes)}] " if job.is_many else ""
        if not isinstance(outcome, str):
            when = f"; acquired {time_text(outcome.time)}" if outcome.time else ""
            print(f"{place}{outcome.image}: {len(outcome)} found; {outcome.note}{when}", flush=True)
        elif job.is_many and isinstance(outcome, Skipped):
            print(f"{place}{outcome}", flush=True)
        elif job.is_many:
            print(f"{place}error: {outcome}", file=sys.stderr, flush=True)

    written = job.write()
    if job.resumed:
        print(f"{job.resumed} scenes were taken from an earlier run.")
    if written:
        files = ", ".join(map(str, written[:7])) + (", ..." if len(written) > 7 else "")
        print("\n".join(count_lines(job.results, area)), f"Wrote {files}")
    if job.skipped == len(job.scenes):
        raise UserError(
            f"None of the {job.skipped} scenes has ground to search, so nothing was written. "
            "Check --aoi and --exclude."
        )
    if job.failures and job.is_many:
        raise UserError(
            f"{len(job.failures)} of {len(job.scenes)} scenes failed, as listed above. "
            "Mend them and run this again: the others will not be redone."
        )
    if job.failures:
        raise UserError(*job.failures.values())


def _other_inputs(args: argparse.Namespace) -> list[Path]:
    from sar_aircraft.geo.areas import file_and_layer

    files = [file_and_layer(each)[0] for each in (*(args.aoi or ()), *(args.exclude or ()))]
    return [*files, args.coco_ids] if args.coco_ids else files


def _advance(bar: Any, done: int, total: int) -> None:
    bar.total = total
    bar.update(done - bar.n)
