"""Real Sentinel-1 ships at the default threshold, beside CFAR: recall, false alarms and sizes."""

import argparse
import csv
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import rasterio
from peers.cfar import cfar
from scenes import grey

from sar_aircraft import Detector
from sar_aircraft.simulation.formation import Radar, Site, heading
from sar_aircraft.simulation.ships import Hull, add_ship
from sar_aircraft.structures.boxes import box_centres

METRES, PITCH, FEATHER = 10, 160, 5
BARE_COLUMNS = 480
Finder = Callable[[np.ndarray, str], np.ndarray]
"""From power, and the form in which a file would hold it, to boxes."""


def read(path: Path) -> np.ndarray:
    with rasterio.open(path) as file:
        return file.read().astype(np.float32)


def set_into_sea(chips: list[np.ndarray], sea: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Amplitude with each chip levelled to the sea around it, and the chips' centres."""
    count = int(np.ceil(np.sqrt(len(chips))))
    scene = np.pad(sea, [(0, max(0, count * PITCH - side)) for side in sea.shape], "symmetric")
    centres = PITCH * (np.array([*np.ndindex(count, count)])[: len(chips)] + 0.5)
    for chip, (x, y) in zip(chips, centres.astype(int), strict=True):
        cut = max(0, len(chip) - PITCH + 1) // 2
        chip = chip[cut : len(chip) - cut, cut : chip.shape[1] - cut]
        rows, columns = (np.minimum(np.arange(n), np.arange(n)[::-1]) for n in chip.shape)
        inside = (np.minimum.outer(rows, columns) / FEATHER).clip(max=1)
        ground = scene[y - len(chip) // 2 :, x - chip.shape[1] // 2 :][: len(chip), : chip.shape[1]]
        levelled = chip * np.median(ground) / np.median(chip[inside < 1])
        ground[:] = np.sqrt(inside * levelled**2 + (1 - inside) * ground**2)
    return scene, centres


def nearest(boxes: np.ndarray, centres: np.ndarray, reach: float = 12) -> np.ndarray:
    """For each centre, the first box that is centred within `reach` of it or holds it, or -1."""
    close = np.linalg.norm(box_centres(boxes) - centres[:, None], axis=2) < reach
    close |= ((boxes[:, :2] <= centres[:, None]) & (centres[:, None] <= boxes[:, 2:])).all(2)
    return np.where(close.any(1), np.pad(close, [(0, 0), (0, 1)]).argmax(1), -1)


def small_ships(length: float) -> tuple[np.ndarray, np.ndarray]:
    """Power and centres of 100 simulated ships, 12 to 25 dB over the sea."""
    rng = np.random.default_rng(1)
    site = Site(rng, Radar(METRES, 20, 22, looks=4.4), 1000)
    centres = 100 * (np.array([*np.ndindex(10, 10)]) + rng.uniform(0.3, 0.7, (100, 2)))
    for x, y in centres * METRES:
        hull = Hull(complex(x, y), heading(rng.uniform(0, 7)), length, length / 4.5)
        add_ship(site, hull, rng.uniform(12, 25), is_moored=False)
    return site.intensity(), centres


def with_model(detector: Detector, power: np.ndarray, form: str) -> np.ndarray:
    values = {"amplitude": np.sqrt(power), "power": power, "dB": 10 * np.log10(power + 1e-12)}
    return detector.detect(values[form].astype(np.float32), resolution=METRES).boxes


def in_decibels(path: Path) -> np.ndarray:
    """The power of one of the Irish Sea's tiles. What its stretch clipped gets fresh speckle."""
    pixels = grey(path)
    power = 10 ** ((pixels / 255 * 25 - 25) / 10)
    floor = cv2.blur(np.random.default_rng(0).exponential(1e-3, pixels.shape), (2, 2))
    return np.where(pixels > 0, power, floor).astype(np.float32)


def size_errors(detector: Detector, scene: np.ndarray, centres: np.ndarray, rows: list) -> str:
    result = detector.detect(scene, resolution=METRES)
    known = [
        (result.sizes_m[index], (float(row["ais_length_m"]), float(row["ais_width_m"])))
        for index, row in zip(nearest(result.boxes, centres), rows, strict=True)
        if index >= 0 and row["ais_length_m"] and row["ais_width_m"]
    ]
    errors = np.subtract(*zip(*known, strict=True))
    (length, width), (longer, wider) = np.abs(errors).mean(0), errors.mean(0)
    return f"{length:.1f} m ({longer:+.1f}) and {width:.1f} m ({wider:+.1f}), {len(known)} ships"


def screen_losses(detector: Detector, scenes: list[tuple[np.ndarray, np.ndarray]]) -> str:
    """`scenes` are power, with the ships' centres. Each is padded, so that it is screened."""
    found = np.zeros((2, 0), bool)
    for power, centres in scenes:
        large = np.pad(power.astype(np.float32), (0, max(0, 1100 - len(power))), "symmetric")
        boxes = (detector.detect(large, resolution=METRES, screen=on).boxes for on in (False, True))
        found = np.hstack([found, [nearest(each, centres) >= 0 for each in boxes]])
    whole, screened = found
    return f"{(whole & ~screened).sum()} of {whole.sum()}, and gains {(screened & ~whole).sum()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="with opensarship, north-sea, irish-sea and so on")
    parser.add_argument("--models", nargs="+", default=["ship", "ship-rotated"])
    args = parser.parse_args()
    detectors = {model: Detector.load(model) for model in args.models}
    finders: dict[str, Finder] = {name: partial(with_model, d) for name, d in detectors.items()}
    finders["CFAR"] = lambda power, _: cfar(power, METRES)

    def row(title: str, figure: Callable[[Finder], object]) -> None:
        print(f"| {title} | {' | '.join(str(figure(find)) for find in finders.values())} |")

    def found(power: np.ndarray, centres: np.ndarray, form: str = "amplitude") -> Callable:
        return lambda find: (nearest(find(power, form), centres) >= 0).sum()

    north_sea = read(next(args.data.glob("north-sea/*/measurement/*vv*")))[0]
    bare = north_sea[:, :BARE_COLUMNS]
    ships = list(csv.DictReader((args.data / "opensarship/ships.csv").read_text().splitlines()))
    chips = [read(args.data / "opensarship/chips" / each["file"]) for each in ships]
    (vh, _), (vv, centres) = (
        set_into_sea([c[b] for c in chips], bare[::way]) for b, way in ((0, -1), (1, 1))
    )
    island = in_decibels(args.data / "irish-sea/tile_5_1.png")[480:820, 760:1400]
    land = island[120:280, 180:340]
    calm = vv**2 * 1e-3 / np.mean(bare**2)
    coast = np.hstack([calm, np.pad(land, [(0, len(calm) - 160), (0, 1440)], "symmetric")])

    print("| Found | " + " | ".join(finders) + " |")
    row(f"{len(ships)} ships in calm sea, VV", found(vv**2, centres))
    row("The same in VH", found(vh**2, centres))
    counts = [(nearest(d.detect(vv).boxes, centres) >= 0).sum() for d in detectors.values()]
    print(f"| In VV, with no resolution | {' | '.join(map(str, counts))} | |")
    for form in ("amplitude", "power", "dB"):
        row(f"VV at -30 dB beside land, as {form}", found(coast, centres, form))
    row("North Sea, 16 plain ships: all boxes", lambda find: len(find(north_sea**2, "amplitude")))
    for length in (30, 50):
        row(f"100 simulated ships of {length} m", found(*small_ships(length)))
    boats = list(csv.DictReader((args.data / "small-boats/ships.csv").read_text().splitlines()))
    for low, high in ((0, 20), (20, 30), (30, 45), (45, 61)):
        names = [b["vv"] for b in boats if low <= float(b["estimated_length_m"]) < high]
        pictures = [grey(args.data / "small-boats/chips" / name) for name in names]
        counts = [
            sum(
                nearest(d.detect(p, resolution=METRES).boxes, np.array([[32, 32]]), 8)[0] >= 0
                for p in pictures
            )
            for d in detectors.values()
        ]
        counts.append(
            sum(nearest(cfar(p**2.0, METRES), np.array([[32, 32]]), 8)[0] >= 0 for p in pictures)
        )
        print(f"| {len(names)} boats of {low} to {high} m | {' | '.join(map(str, counts))} |")

    row("False: bare sea", lambda find: len(find(bare**2, "amplitude")))
    row("False: the land", lambda find: (find(coast, "amplitude")[:, 0] > calm.shape[1] - 5).sum())
    for path in sorted(args.data.glob("irish-sea/*.png")):
        row(f"All boxes: {path.name}", lambda find, path=path: len(find(in_decibels(path), "dB")))

    def seconds(large: np.ndarray, find: Finder) -> str:
        began = time.perf_counter()
        find(large, "power")
        return f"{time.perf_counter() - began:.2f}"

    crowded = np.tile(calm, (4, 4))
    empty = np.pad(bare**2, [(0, len(crowded) - side) for side in bare.shape], "symmetric")
    empty[: len(vv), : len(vv)] = vv**2
    for large, count in ((empty, len(ships)), (crowded, 16 * len(ships))):
        row(f"Seconds for {large.size / 1e6:.0f} Mpx with {count} ships", partial(seconds, large))
    faint = [(vv**2, centres), (vh**2, centres), *map(small_ships, (30, 40, 50, 70))]
    for name, detector in detectors.items():
        print(f"{name}, the screen loses {screen_losses(detector, faint)}")
        for title, scene in (("VV", vv), ("VH", vh), ("both", np.stack([vv, vh]))):
            errors = size_errors(detector, scene, centres, ships)
            print(f"{name}, sizes against AIS in {title}: {errors}")


if __name__ == "__main__":
    main()
