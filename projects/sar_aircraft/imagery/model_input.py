from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from sar_aircraft.errors import UserError
from sar_aircraft.imagery.bands import AmbiguousBandsError, named_bands, speckled_bands
from sar_aircraft.imagery.clutter import against_clutter, cell_for
from sar_aircraft.imagery.filters import lee_filter, log_scale
from sar_aircraft.imagery.products import open_raster
from sar_aircraft.imagery.scene import AmbiguousValuesError, Scene, resized
from sar_aircraft.imagery.scene_ref import ImageSource, SceneRef

MAX_WHOLE_IMAGE_PIXELS = 200_000_000


@dataclass(frozen=True)
class ModelInput:
    """How images are prepared for one model. A checkpoint carries it."""

    channels: int = 3
    size: int | None = None
    """Resize each image so that its longer side has this length..."""
    scale: float | None = None
    """...or resize every image by this one factor."""
    despeckle: int = 0
    """Window of the Lee filter; zero for none."""
    log_scale: bool = False
    gain: str = "scene"
    """`scene` for one gain over a whole scene, or `local` for each pixel against its clutter.

    `none` leaves an 8-bit image as it is stored, and is like `scene` for any other.
    """

    def __post_init__(self) -> None:
        if self.channels not in (1, 3):
            raise UserError(f"model_input.channels={self.channels!r}: expected 1, 3 or auto.")
        if (self.size is None) == (self.scale is None):
            raise UserError(
                "model_input takes either size (whole resized images, as in the paper's recipe) or "
                "scale (crops, as in the fast recipe). Change the one that the config has."
            )
        if self.size is not None and not (isinstance(self.size, int) and 32 <= self.size <= 8192):
            raise UserError(f"model_input.size={self.size!r}: expected 32 to 8192 pixels.")
        if self.scale is not None and not (
            isinstance(self.scale, int | float) and 0.01 <= self.scale <= 8
        ):
            raise UserError(f"model_input.scale={self.scale!r}: expected 0.01 to 8, or auto.")
        if self.despeckle not in (0, *range(3, 32, 2)):
            raise UserError(
                f"model_input.despeckle={self.despeckle!r}: expected 0, or odd from 3 to 31."
            )
        if self.gain not in ("scene", "local", "none"):
            raise UserError(f"model_input.gain={self.gain!r}: expected scene, local, none or auto.")
        if self.gain == "local" and (self.channels == 3 or self.despeckle or self.log_scale):
            raise UserError(
                "model_input.gain=local gives one channel of logarithms, so it does not go with "
                "channels=3, despeckle or log_scale. Set model_input.gain=scene."
            )

    def cell(self, scale: float | None = None) -> int:
        """`Scene`'s, for a scene that is resized by `scale`. The default is the model's own."""
        if self.gain != "local":
            return 0
        return cell_for((scale or self.scale) if self.scale else 1)

    def factor(self, width: int, height: int) -> float:
        """Model pixels per image pixel."""
        return self.scale or (self.size or 0) / max(width, height)

    @property
    def padding(self) -> int:
        """The grey that lies beyond an image's edge: YOLOv5's for mosaics, black for crops."""
        return 114 if self.size else 0

    def filtered(self, image: np.ndarray) -> np.ndarray:
        if self.despeckle:
            image = lee_filter(image, self.despeckle)
        return log_scale(image) if self.log_scale else image

    def from_grey(self, grey: np.ndarray) -> np.ndarray:
        """The input for 8-bit amplitude that has its gain already, as a pasted scene does."""
        if self.gain == "local":
            return np.concatenate(list(against_clutter([grey[None]], self.cell())))
        filtered = self.filtered(grey)
        return filtered if self.channels == 1 else np.dstack([filtered] * 3)

    def load(self, image: ImageSource) -> np.ndarray:
        """A whole labelled image at its own resolution, as uint8 (H, W) or RGB (H, W, 3)."""
        try:
            scene = Scene(image, self.channels, self.cell())
        except AmbiguousValuesError as error:
            raise UserError(
                f"{error} Say which, amplitude, power or db, with --values or, to train and test, "
                "with --cfg-options data.pixel_values."
            ) from error
        if self.gain == "none":
            scene.keep_bytes()
        return _read_whole(scene, self.filtered)

    def resize(self, image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        factor = self.factor(width, height)
        return resized(image, max(1, round(width * factor)), max(1, round(height * factor)))


GREY = ModelInput(1, scale=1)
"""A scene under one gain and before any filter: to paste into, or to cut chips from."""


def load_grey(image: ImageSource) -> np.ndarray:
    return _read_whole(open_grey(image))


def open_grey(image: ImageSource) -> Scene:
    """For showing and for matching, where it matters little what the values are."""
    scene = SceneRef.of(image)
    while True:
        try:
            return Scene(scene, 1)
        except AmbiguousValuesError:
            scene = replace(scene, values="amplitude")
        except AmbiguousBandsError:
            scene = replace(scene, bands="1")


def _read_whole(
    scene: Scene, filtered: Callable[[np.ndarray], np.ndarray] | None = None
) -> np.ndarray:
    with scene:
        if scene.width * scene.height > MAX_WHOLE_IMAGE_PIXELS:
            raise UserError(
                f"{scene.name}: {scene.width} x {scene.height} px is over the limit of "
                f"{MAX_WHOLE_IMAGE_PIXELS:,} pixels for a labelled image. Cut it into parts."
            )
        return np.concatenate(list(scene.strips(scene.width, scene.height, filtered)))


def is_grey(image: ImageSource) -> bool:
    """Whether an image has one band of backscatter, or bands that repeat up to JPEG's error."""
    scene = SceneRef.of(image)
    choice = scene.bands
    with closing(open_raster(scene.source)) as raster:
        width, height = min(raster.width, 512), min(raster.height, 512)
        bands = [0] if raster.has_pages and choice is None else named_bands(raster, choice)
        left, top = (raster.width - width) // 2, (raster.height - height) // 2
        values = raster.read(left, top, width, height, bands)
        if choice is None:
            values = values[speckled_bands(raster, bands, values)]
    magnitudes = np.nan_to_num(np.abs(values).astype(np.float64), posinf=0)
    return bool(np.ptp(magnitudes, axis=0).mean() <= 0.02 * magnitudes.mean())
