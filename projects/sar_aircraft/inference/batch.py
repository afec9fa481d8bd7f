"""Many scenes: found in folders, resumed from a journal, and spread over Ray if asked."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

from sar_aircraft import shipped
from sar_aircraft.errors import UserError
from sar_aircraft.geo.areas import OutsideAreaError
from sar_aircraft.imagery.products import Product, find_products
from sar_aircraft.imagery.signature import is_drawn_by_us
from sar_aircraft.inference.backends import digest
from sar_aircraft.inference.detector import Detector
from sar_aircraft.inference.journal import Journal
from sar_aircraft.inference.prefetch import map_ahead
from sar_aircraft.inference.scan import Progress
from sar_aircraft.outputs import require_replaceable
from sar_aircraft.results import writers
from sar_aircraft.results.result import SceneResult
from sar_aircraft.results.writers.coco_results import CocoIds, is_coco_results
from sar_aircraft.results.writers.maps import places_of
from sar_aircraft.results.writers.report import RunInfo

_SMALL_FILE_BYTES = 2**22


class Skipped(str):
    """The message for a scene that has no ground to search. Among many, that is no failure."""


Outcome = SceneResult | str
"""A scene's result, or the message that says why it has none."""
Worker = Callable[[Sequence[Product]], Iterator[tuple[Product, Outcome]]]


def find_scenes(inputs: Sequence[Path]) -> dict[Product, str]:
    """Each scene with its name in the results: its path below the folder that holds them all."""
    given = [_absolute(path) for path in inputs]
    typed = set(given)

    @cache
    def is_output_folder(folder: Path) -> bool:
        if folder in typed or folder == folder.parent:
            return False
        return writers.is_output_folder(folder) or is_output_folder(folder.parent)

    def is_our_picture(path: Path) -> bool:
        is_left_in_output = path not in typed and is_output_folder(path.parent)
        return typed != {path} and (is_left_in_output or is_drawn_by_us(path))

    products = [each for each in find_products(given) if not is_our_picture(each.path)]
    if not products:
        raise UserError(f"{inputs[0]}: holds no image but those that an earlier run drew.")
    paths = {product.path for product in products}
    folders = [path for path in given if path.is_dir() and path not in paths]
    top = os.path.commonpath([*folders, *(path.parent for path in paths)])
    # A name that is not UTF-8 on disk could not be written into any of the outputs.
    return {
        product: os.fsencode(product.path.relative_to(top).as_posix()).decode(errors="replace")
        for product in products
    }


def _absolute(path: Path) -> Path:
    return Path(os.path.normpath(path.expanduser().absolute()))


def attempt(
    detector: Detector, image: Product, settings: dict[str, Any], progress: Progress | None = None
) -> Outcome:
    try:
        return detector.detect(image, progress=progress, **settings)
    except OutsideAreaError as error:
        return Skipped(error)
    except UserError as error:
        return str(error)
    except Exception as error:  # One odd file must not end a job of thousands.
        return f"{image}: {type(error).__name__}: {' '.join(str(error).split())}"


def detect_here(
    detect: Callable[[Product], Outcome], threads: int, images: Sequence[Product]
) -> Iterator[tuple[Product, Outcome]]:
    """Small files go several at a time. A large scene's tiles keep the cores busy as it is."""
    for is_small, group in groupby(images, _is_small):
        alike = list(group)
        if is_small and threads > 1 and alike[1:]:
            yield from map_ahead(lambda image: (image, detect(image)), alike, threads)
        else:
            yield from ((image, detect(image)) for image in alike)


def _is_small(image: Product) -> bool:
    return image.path.is_file() and image.path.stat().st_size < _SMALL_FILE_BYTES


@dataclass
class Job:
    inputs: Sequence[Path]
    outputs: Sequence[Path]
    model: str
    backend: str
    settings: dict[str, Any]
    overwrite: bool = False
    coco_ids: CocoIds | None = None
    failures: dict[str, str] = field(default_factory=dict)
    """The message of each scene that failed, by its name."""
    skipped: int = 0
    resumed: int = 0
    refine: Callable[[SceneResult], SceneResult] | None = None
    """Applied after the journal, so that a resumed job may have another recogniser."""

    def __post_init__(self) -> None:
        for out in self.outputs:
            writers.check_format(out)
        self.scenes = find_scenes(self.inputs)
        # A product's own folder is one scene, but any other folder may hold more tomorrow.
        is_folder = self.inputs[0].is_dir() and next(iter(self.scenes)).path != _absolute(
            self.inputs[0]
        )
        self.is_many = len(self.inputs) > 1 or len(self.scenes) > 1 or is_folder
        # Among many tiles a blank one is ordinary. Given alone, it is more likely a mistake.
        self.settings = self.settings | {"allow_empty": self.is_many}
        images = {image for scene in self.scenes for image in scene.images}
        for out in self.outputs:
            names = list(self.scenes.values())
            files = writers.destinations(
                names, out, as_folder=self.is_many, overwrite=self.overwrite
            )
            for file in files:
                if _absolute(file) in images:
                    raise UserError(f"{file}: is one of the inputs. Give another --out.")
                require_replaceable(file, overwrite=self.overwrite)
        if any(map(is_coco_results, self.outputs)):
            self._check_coco_ids()
        first, area = self.outputs[0], self.settings.get("aoi")
        self.journal = Journal(
            first.with_name(f"{first.name}.progress"),
            self.settings
            | {"model": digest(shipped.find_model(self.model)), "on": self.backend}
            | {"aoi": area and area.digest()},
        )
        self._results: dict[Product, SceneResult] = {}

    def _check_coco_ids(self) -> None:
        if self.coco_ids:
            for name in self.scenes.values():
                self.coco_ids.image_id(name)
        elif not any(map(writers.is_coco_data_set, self.outputs)):
            raise CocoIds.missing(next(filter(is_coco_results, self.outputs)))

    def run(self, worker: Worker) -> Iterator[Outcome]:
        """Each scene's outcome as it comes. Those that an earlier run finished come first."""
        remaining = []
        for image in self.scenes:
            if (result := self.journal.get(image)) is None:
                remaining.append(image)
            else:
                self.resumed += 1
                yield self._record(image, result)
        for image, outcome in worker(remaining):
            if self.is_many and isinstance(outcome, SceneResult):
                self.journal.put(image, outcome)
            yield self._record(image, outcome)

    @property
    def results(self) -> list[SceneResult]:
        """A scene that one output cannot take is among the failures, and is here too."""
        return [self._results[image] for image in self.scenes if image in self._results]

    def write(self) -> list[Path]:
        if not (results := self.results):
            return []
        run = replace(RunInfo.of(results[0]), failures=self.failures)
        coco_ids = self.coco_ids or CocoIds.of(results)
        written = []
        for out in self.outputs:
            wanted = results
            if writers.needs_georeferencing(out):
                wanted = [result for result in results if result.places is not None]
            if wanted:
                written += writers.write(
                    wanted,
                    out,
                    as_folder=self.is_many,
                    overwrite=self.overwrite,
                    run=run,
                    coco_ids=coco_ids,
                )
        if not self.failures:
            self.journal.discard()
        return written

    def _record(self, image: Product, outcome: Outcome) -> Outcome:
        if isinstance(outcome, Skipped) and self.is_many:
            self.skipped += 1
            return outcome
        if isinstance(outcome, SceneResult):
            try:
                outcome = self.refine(outcome) if self.refine else outcome
                # A worker on a cluster knows the model only by its digest.
                outcome = replace(outcome, image=self.scenes[image], model=Path(self.model).name)
                on_map = [*map(writers.needs_georeferencing, self.outputs)]
                if outcome.places is not None or not all(on_map):
                    self._results[image] = outcome
                if any(on_map):
                    places_of(outcome)
                return outcome
            except UserError as error:
                outcome = str(error)
        self.failures[self.scenes[image]] = outcome
        return outcome
