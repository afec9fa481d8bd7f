"""A video's frames with their tracked objects. Decoding and detection have threads of their own."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sar_aircraft.imagery.video import Frame, Video
from sar_aircraft.inference.prefetch import map_ahead
from sar_aircraft.inference.video.motion import CameraMotion
from sar_aircraft.inference.video.tracks import WEAK_SCORE, Tracks
from sar_aircraft.results.result import SceneResult

if TYPE_CHECKING:
    from sar_aircraft.inference.detector import Detector

Refine = Callable[[SceneResult], SceneResult]


class TrackedFrame(NamedTuple):
    frame: Frame
    found: SceneResult

    def rows(self) -> Iterator[dict[str, Any]]:
        place = {"frame": self.frame.number, "time": round(self.frame.time, 4)}
        return (row | place for row in self.found)


class Tracking:
    """Iterate once. `video` then has the counts of frames, and any fault."""

    def __init__(
        self,
        detector: Detector,
        source: str | Path,
        min_score: float,
        settings: dict[str, Any],
        refine: Refine | None = None,
    ) -> None:
        self.video = Video(source, detector.metadata.model_input.channels)
        self._detector, self._min_score = detector, min_score
        self._settings, self._refine = settings, refine

    def __iter__(self) -> Generator[TrackedFrame]:
        tracks = Tracks(self._min_score, float(self.video.rate))
        with self.video, ExitStack() as stages:
            frames = stages.enter_context(closing(self.video.frames()))
            detected = map_ahead(self._detect, _with_motion(frames), self._detector.backend.streams)
            for frame, motion, found in stages.enter_context(closing(detected)):
                found = self._refine(found) if self._refine else found
                yield TrackedFrame(frame, tracks.update(found, motion))

    def _detect(self, item: tuple[Frame, np.ndarray]) -> tuple[Frame, np.ndarray, SceneResult]:
        frame, motion = item
        lowest = min(self._min_score, WEAK_SCORE)
        found = self._detector.detect(
            frame.pixels, min_score=lowest, allow_empty=True, **self._settings
        )
        return frame, motion, replace(found, image=self.video.name)


def _with_motion(frames: Iterable[Frame]) -> Iterator[tuple[Frame, np.ndarray]]:
    motion = CameraMotion()
    return ((frame, motion(frame.pixels)) for frame in frames)
