"""Which pixels a scene has, and how they are to be read. Training and detection both use it."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sar_aircraft.choices import VALUE_KINDS
from sar_aircraft.errors import UserError

if TYPE_CHECKING:
    from rasterio.io import DatasetReader
    from shapely import Geometry
    from xarray import DataArray

    from sar_aircraft.imagery.bands import BandChoice
    from sar_aircraft.imagery.base import Raster
    from sar_aircraft.imagery.products import Product

type Source = str | Path | np.ndarray | Product | Raster | DataArray | DatasetReader
type ImageSource = Source | SceneRef


class Window(NamedTuple):
    """A part of a scene that is read like an image of its own, under the whole scene's gain."""

    left: int
    top: int
    width: int
    height: int
    area: Geometry | None = None
    """In the window's own pixels. All that lies outside it is black."""


@dataclass(frozen=True)
class SceneRef:
    source: Any
    """A `Source`: an image file, a product, or pixels in memory."""
    values: str = "auto"
    """What the values are: auto, amplitude, power, db or iq."""
    bands: BandChoice = None
    """Names or numbers from 1, as "VV,VH" or [1, 2]. None takes the backscatter."""
    window: Window | None = None
    resolution: float | None = None
    """Metres a pixel. This and the time overrule what the file says."""
    time: datetime | None = None

    def __post_init__(self) -> None:
        if self.values not in ("auto", *VALUE_KINDS):
            expected = ", ".join(VALUE_KINDS)
            raise UserError(f"Pixel values {self.values!r}: expected auto, {expected}.")
        if isinstance(self.bands, list):  # Caches are keyed by the reference.
            object.__setattr__(self, "bands", tuple(self.bands))

    @classmethod
    def of(cls, image: ImageSource, **settings: Any) -> SceneRef:
        """With those of the settings that say something."""
        given = {key: value for key, value in settings.items() if value not in (None, "auto")}
        return replace(image, **given) if isinstance(image, SceneRef) else cls(image, **given)
