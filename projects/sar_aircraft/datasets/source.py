from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sar_aircraft.datasets.labels import Sample, Truth
from sar_aircraft.imagery.model_input import ModelInput


@dataclass(frozen=True)
class Source:
    """The images of one split, and how one model reads them."""

    samples: list[Sample]
    classes: tuple[str, ...]
    model_input: ModelInput
    pixel_values: str = "auto"

    def load(self, image: Path) -> np.ndarray:
        return self.model_input.load(image, self.pixel_values)

    def truths(self) -> list[Truth]:
        return [sample.truth(self.classes) for sample in self.samples]
