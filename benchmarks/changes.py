"""Measure `changes`: how many changes it invents, and how long many dates take.

`speckle` shows a model the same scenes twice, with fresh speckle. Nothing has moved, so each
arrival and departure is false. The scenes are simulated seas or airports, or else the images of
`--data`, each multiplied by four-look speckle. A simulated scene is then shown without its
objects, and each that is said to have stayed is a hidden departure.

`speed` follows simulated objects over many dates, of which a tenth come or go on each. Its
times are processor seconds.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np
import rasterio
import shapely

from sar_aircraft import Detector
from sar_aircraft.changes import compare_dates
from sar_aircraft.imagery.model_input import load_grey
from sar_aircraft.imagery.scene_ref import SceneRef
from sar_aircraft.results import writers
from sar_aircraft.results.result import SceneResult
from sar_aircraft.simulation import airport, sea
from sar_aircraft.simulation.formation import Radar, Site
from sar_aircraft.simulation.scenes import SimulatedScene
from sar_aircraft.structures.boxes import ious

_SENTINEL_1 = Radar(pixel_size=10, range_resolution=20, azimuth_resolution=22, looks=4.4)
_GAOFEN_3 = Radar(0.5, 1.4, 0.6, look=0.98 + 0.2j, weighting=0.65, persistence=0.7)


def simulated_dates(kind: str, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Two images of a site and one without its objects; and the objects' boxes."""
    module, adder = (sea, "add_ship") if kind == "sea" else (airport, "add_aircraft")
    add = getattr(module, adder)

    def built() -> tuple[Site, SimulatedScene]:
        rng = np.random.default_rng([25, seed])
        site = Site(rng, _SENTINEL_1, 512) if kind == "sea" else Site(rng, _GAOFEN_3, 768)
        return site, sea.sea_on(site) if kind == "sea" else airport.airport_on(site)

    def add_unseen(site: Site, *arguments: Any, **options: Any) -> None:
        # The same numbers are drawn, so that all else stays where it was.
        add(site, *arguments[:-1], -200, **options)

    site, scene = built()
    with mock.patch.object(module, adder, add_unseen):
        emptied, _ = built()
    emptied.rng = np.random.default_rng(seed)
    images = [np.sqrt(each.intensity()) for each in (site, site, emptied)]
    return images, np.reshape([each.box for each in scene.objects], (-1, 4))


def real_pairs(folder: Path, count: int) -> Iterator[tuple[list[np.ndarray], None]]:
    rng = np.random.default_rng(0)
    for image in map(load_grey, sorted(folder.iterdir())[:count]):
        yield [(image + 1.0) * np.sqrt(rng.gamma(4, 1 / 4, image.shape)) for _ in range(2)], None


def speckle(args: argparse.Namespace, folder: Path) -> None:
    is_sea = args.scene == "sea"
    detector = Detector.load(args.model or ("ship" if is_sea else "aircraft"))
    metres = args.resolution or (_SENTINEL_1 if is_sea else _GAOFEN_3).pixel_size
    simulated = (simulated_dates(args.scene, seed) for seed in range(args.scenes))
    grid = rasterio.Affine(metres, 0, 500_000, 0, -metres, 3_300_000)
    totals: dict[str, Counter[str]] = {"with candidates": Counter(), "without": Counter()}
    for images, boxes in real_pairs(args.data, args.scenes) if args.data else simulated:
        found = []
        for number, pixels in enumerate(images):
            path, size = folder / f"{number}.tif", pixels.shape[::-1]
            with rasterio.open(path, "w", "GTiff", *size, 1, "EPSG:32624", grid, "float32") as file:
                file.write(pixels, 1)
            found.append(detector.detect(path, values="amplitude", min_score=args.min_score))
        none = {"candidate_scores": np.zeros(0), "candidate_places": np.zeros((0, 5, 2))}
        for total, dates in zip(
            totals.values(), (found, [replace(each, **none) for each in found]), strict=True
        ):
            total.update(row["change"] for row in compare_dates(*dates[:2]).rows)
            if boxes is not None:
                is_true = ious(dates[0].boxes[:, None], boxes).max(1, initial=0) >= 0.25
                rows = compare_dates(dates[0], dates[2]).rows
                total.update(
                    f"gone, {row['change']}"
                    for row in rows
                    if np.isclose(dates[0].scores[is_true], row["score_before"] or 0, 0, 1e-4).any()
                )
    for name, total in totals.items():
        false, stayed = total["arrived"] + total["left"], total["stayed"]
        print(f"{name}: {false} false changes beside {stayed} that stayed ({false / stayed:.1%})")
        if gone := total["gone, stayed"] + total["gone, left"]:
            print(f"  {total['gone, stayed']} of {gone} departures hidden")


def speed(args: argparse.Namespace, folder: Path) -> None:
    rng, side = np.random.default_rng(0), int(np.sqrt(2 * args.objects))
    stands = 100.0 * (1 + np.mgrid[:side, :side].reshape(2, -1).T)
    is_taken, metres = rng.random(len(stands)) < args.objects / len(stands), 100 * (side + 1)
    outline = 20 * np.array([(0, 0), (-1, -1), (1, -1), (1, 1), (-1, 1)])
    files = []
    for day in range(args.dates):
        is_taken ^= rng.random(len(stands)) < 0.05
        points = (stands + rng.normal(0, 2, stands.shape))[is_taken, None] + outline
        result = SceneResult(
            *(f"{day}.tif", metres, metres, ("aircraft",), points[:, [1, 3]].reshape(-1, 4)),
            *(np.full(len(points), 0.9), np.zeros(len(points), int), points / 111_000),
            *("", SceneRef(np.zeros((1, 1)))),
            footprints={"": shapely.box(0, 0, metres / 111_000, metres / 111_000)},
            time=datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=day),
        )
        files += writers.write([result], folder / f"{day}.gpkg")
    start = time.process_time()
    changes = compare_dates(*files)
    print(f"{len(changes.rows):,} objects followed: {time.process_time() - start:.1f} s")
    for name in ("out.csv", "out.gpkg", "out.html"):
        start = time.process_time()
        changes.save(folder / name)
        print(f"{name}: {time.process_time() - start:.1f} s more")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("speckle")
    command.add_argument("--scene", choices=["sea", "airport"], default="sea")
    command.add_argument("--model", help="the default is the shipped one for the scene")
    command.add_argument("--min-score", type=float)
    command.add_argument("--scenes", type=int, default=100)
    command.add_argument("--data", type=Path, help="a folder of real images")
    command.add_argument("--resolution", type=float, help="the metres in their pixel")
    command.set_defaults(run=speckle)
    command = commands.add_parser("speed")
    command.add_argument("--dates", type=int, default=100)
    command.add_argument("--objects", type=int, default=5000)
    command.set_defaults(run=speed)
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        args.run(args, Path(folder))


if __name__ == "__main__":
    main()
