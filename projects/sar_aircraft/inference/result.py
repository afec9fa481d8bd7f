from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sar_aircraft.imagery.scene import ImageSource


@dataclass(frozen=True)
class SceneResult:
    """The objects found in one scene, best first. Iterating gives a dict for each."""

    image: str
    width: int
    height: int
    classes: tuple[str, ...]
    boxes: np.ndarray
    """(x1, y1, x2, y2) in pixels of the input."""
    scores: np.ndarray
    labels: np.ndarray
    places: np.ndarray | None
    """(lon, lat) of each box's centre and then its four corners; None with no georeferencing."""
    note: str
    """How the scene was read."""
    value_kind: str
    source: ImageSource = field(repr=False)
    resolution: float | None = None
    """Metres a pixel, where known."""
    type_confidences: np.ndarray | None = None
    """A recogniser's, if one named the types."""

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def names(self) -> list[str]:
        return [self.classes[label] for label in self.labels]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for index, name in enumerate(self.names):
            row = {"image": self.image, "class": name, "score": round(float(self.scores[index]), 4)}
            corners = (round(value, 2) for value in self.boxes[index].tolist())
            row |= zip(("x1", "y1", "x2", "y2"), corners, strict=True)
            if self.places is not None:
                row |= zip(("lon", "lat"), self.places[index, 0].round(7).tolist(), strict=True)
            if self.type_confidences is not None:
                row["type_confidence"] = round(float(self.type_confidences[index]), 4)
            yield row

    def save(self, path: str | Path) -> None:
        """Write the format that the extension names."""
        from sar_aircraft.inference.writers import write

        write([self], Path(path))
