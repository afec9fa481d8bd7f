from contextlib import ExitStack, closing, nullcontext
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sar_aircraft.errors import UserError
from sar_aircraft.geo.areas import AreaSource, Ground, SearchArea
from sar_aircraft.geo.gdal import GDAL_ERRORS, gdal_settings
from sar_aircraft.geo.georeference import Georeference
from sar_aircraft.imagery.acquisition import acquisition_time, parse_time
from sar_aircraft.imagery.bands import BandChoice
from sar_aircraft.imagery.base import MAX_PIXELS, MAX_SIDE, Raster
from sar_aircraft.imagery.in_memory import file_of
from sar_aircraft.imagery.products import open_raster
from sar_aircraft.imagery.scene import AmbiguousValuesError, Scene
from sar_aircraft.imagery.scene_ref import ImageSource, SceneRef
from sar_aircraft.inference.backends import Backend, OneClassBackend, open_model
from sar_aircraft.inference.scan import Progress, Scan, ValidPixels
from sar_aircraft.inference.zoom import Zoom, across_zooms
from sar_aircraft.labels.class_names import ship_classes
from sar_aircraft.metadata import ModelMetadata
from sar_aircraft.results.result import SceneResult
from sar_aircraft.structures.boxes import Detections, box_sizes
from sar_aircraft.structures.nms import one_class_each

if TYPE_CHECKING:
    from sar_aircraft.inference.video.tracking import Refine, Tracking

_LOWEST_SCORE = 0.001
_LARGEST_ENLARGEMENT = 8
# At this many metres a pixel, the largest ships afloat are 5 px long.
_COARSEST_FOR_SHIPS = 80
_SHORTEST_SHIP_PIXELS, _COARSE_METRES = 3, 12
# No ship is as long as this, and a box adds some pixels of blur.
_LONGEST_SHIP, _BLUR_PIXELS = 500, 10
# A probability falls off more steeply than an estimate does, so its candidates reach lower.
_SHARE_OF_PROBABILITY = 0.1
_NEAR_ENOUGH = 0.05
_NEARLY_SQUARE = 1.25


class Detector:
    """Finds objects in scenes of any size."""

    def __init__(self, metadata: ModelMetadata, backend: Backend, name: str = "") -> None:
        self.metadata, self.backend, self.name = metadata, backend, name

    @classmethod
    def load(
        cls,
        model: str | Path,
        backend: str = "auto",
        config: str | Path | None = None,
        device: str = "auto",
    ) -> Detector:
        """From a shipped model's name, a checkpoint or an exported file.

        Args:
            model: The name or the file.
            backend: `auto`, `openvino`, `onnxruntime`, `torch` or `cuda`.
            config: The checkpoint's config, if its model has your own modules. It is run, and it
                vouches for the types that it names.
            device: `cpu`, `cuda`, `cuda:N` or `mps`. `auto` moves to a CUDA GPU once the work
                repays it, unless the model is an exported file or a back end is named.
        """
        metadata, opened = open_model(model, backend, config, device)
        if metadata.common_class:
            level = (all(metadata.at_sea_level),)
            metadata = replace(metadata, classes=(metadata.common_class,), at_sea_level=level)
            opened = OneClassBackend(opened)
        return cls(metadata, opened, Path(model).name)

    def detect(
        self,
        image: ImageSource,
        *,
        min_score: float | None = None,
        values: str = "auto",
        bands: BandChoice = None,
        resolution: float | None = None,
        tile: int | None = None,
        zoom: Zoom | None = None,
        aoi: AreaSource = None,
        exclude: AreaSource = None,
        screen: bool = True,
        time: str | datetime | None = None,
        progress: Progress | None = None,
        allow_empty: bool = False,
        every_type: bool = False,
    ) -> SceneResult:
        """Find the objects in one scene.

        Args:
            image: An image file, a product's file, folder or zip, an array, an xarray DataArray
                or an open rasterio dataset.
            min_score: The lowest score to report. The default is the model's own threshold.
            values: What the pixel values are: auto, amplitude, power, db or iq.
            bands: Names or numbers from 1, as "VV,VH" or [1, 2]. None takes the backscatter.
            resolution: Metres a pixel, instead of what the file says.
            tile: The largest tile's side, in pixels.
            zoom: How many times larger than in training the objects may be, such as (1, 10).
            aoi: Search only these polygons: a vector file, a GeoDataFrame, a shapely geometry
                in WGS 84, or a list of them. Each object gets the name of its polygon.
            exclude: Ground not to search, in the same forms, or "land".
            screen: Skip the ground that the model's screen calls empty. False searches it all.
            time: When the scene was acquired, in ISO 8601, instead of what the file says.
            progress: Called after each tile.
            allow_empty: Find nothing in a scene with no valid pixel, instead of refusing it.
            every_type: Keep a box under each type that claims it, as papers score, and not only
                under its best.
        """
        check_settings(min_score, resolution, tile, zoom)
        min_score, area = self._lowest(min_score), SearchArea.read(aoi, exclude)
        time = None if time is None else parse_time(time)
        ref = SceneRef.of(
            file_of(image), values=values, bands=bands, resolution=resolution, time=time
        )
        scene, georeference, metres, ground = self._open(ref, area)
        if self.metadata.model_input.gain == "none":
            scene.keep_bytes()
        with scene:
            if not (scene.radiometry.white or allow_empty):
                raise UserError(f"{scene.name}: has no valid pixel; all are zero, NaN or nodata.")
            time = ref.time or acquisition_time(ref.source, scene.raster)
            metres = np.full(2, ref.resolution) if ref.resolution else metres
            size, how = self._working_size(scene, metres)
            extent, metadata = np.array((scene.width, scene.height)), self.metadata
            zoom = zoom or (1, 1)
            valid = ValidPixels(_within_limits(scene, size / zoom[0])) if ground else None

            def look(shrink: float, lowest: float) -> Detections:
                seen = _within_limits(scene, size / shrink)
                if not scene.radiometry.white:
                    return Detections.joined([], 4 + metadata.rotated)
                wanted = ground.in_pixels if ground else None
                side = None if metres is None else float(np.mean(metres * extent / seen))
                scan = Scan(scene, seen, metadata, tile or metadata.tile, wanted, screen, side)
                found = scan.run(
                    self.backend, lowest, valid if shrink == zoom[0] else None, progress
                )
                return found.scaled(extent / seen)

            share = _SHARE_OF_PROBABILITY if metadata.calibration else SceneResult.candidate_share
            weakest = self._lowest(share * min_score) if georeference else min_score
            found = across_zooms(look, zoom, min(weakest, min_score), metadata)

        found = (found if every_type else one_class_each(found)).clipped(extent)
        found = found[box_sizes(found.boxes).min(1) > 0]
        if metres is not None:
            found = found[~_too_long_for_ships(found, metadata, metres)]
            if self._finds_ships and metres.max() > _COARSE_METRES:
                how += (
                    f", too coarse to show ships under {_SHORTEST_SHIP_PIXELS * metres.max():.0f} m"
                )
        # On a map each box is measured where it lies, unless the user has overruled the file.
        pixel_size = None if metres is None or (georeference and not ref.resolution) else metres
        result = SceneResult(
            scene.name,
            scene.width,
            scene.height,
            metadata.classes,
            found.boxes,
            found.scores,
            found.labels,
            _places(found, metadata, georeference) if georeference else None,
            scene.values_text + how if scene.radiometry.white else "no valid pixel",
            replace(ref, values=scene.value_kind, bands=[index + 1 for index in scene.bands]),
            float(np.mean(metres)) if metres is not None else None,
            found.rotated,
            pixel_size=pixel_size,
            footprints=ground.footprints(valid.outline(*extent)) if ground and valid else None,
            areas_in_pixels=ground.areas_in_pixels if ground else None,
            windows=scene.windows,
            model=self.name,
            notice=metadata.notice,
            time=time,
            is_at_sea_level=self._finds_ships,
            candidate_share=share,
            hulls=found.fields.get("hulls", np.zeros((0, 2, 2)) if metadata.hulls else None),
        )
        if area and ground:
            result = _within(result, area, ground)
        return result.filter(min_score=min_score)

    def _open(
        self, ref: SceneRef, area: SearchArea | None
    ) -> tuple[Scene, Georeference | None, np.ndarray | None, Ground | None]:
        """The scene, its place, its pixels' size, and its ground. One outside is not read."""
        channels, cell = self.metadata.model_input.channels, self.metadata.model_input.cell()
        if ref.window and not area:
            return Scene(ref, channels, cell), None, None, None
        with ExitStack() as on_failure:
            with nullcontext() if isinstance(ref.source, np.ndarray) else gdal_settings():
                raster = on_failure.enter_context(closing(open_raster(ref.source)))
                georeference, ground = raster.georeference(), None
                metres = _pixel_size(raster, georeference)
                if georeference:
                    placed = georeference.at_sea_level() if self._finds_ships else georeference
                    ground = Ground(placed, (raster.width, raster.height), area)
                    if ground.in_pixels is not None and ground.in_pixels.is_empty:
                        raise ground.missed(raster.name)
                elif area:
                    raise UserError(
                        f"{raster.name}: has no georeferencing, so --aoi and --exclude cannot be "
                        "placed on it. A world file needs a .prj beside it."
                    )
                try:
                    scene = Scene(replace(ref, source=raster), channels, cell)
                except AmbiguousValuesError as error:
                    remedy = "Say which with --values amplitude, power or db."
                    raise UserError(f"{error} {remedy}") from error
            on_failure.pop_all()
        return scene, georeference, metres, ground

    def track(
        self,
        video: str | Path,
        *,
        min_score: float | None = None,
        values: str = "auto",
        resolution: float | None = None,
        tile: int | None = None,
        zoom: Zoom | None = None,
        screen: bool = True,
        refine: Refine | None = None,
    ) -> Tracking:
        """The frames of a file or a stream, with their objects. `refine` comes before the vote."""
        from sar_aircraft.inference.video.tracking import Tracking

        check_settings(min_score, resolution, tile, zoom)
        settings = {"values": values, "resolution": resolution, "tile": tile, "zoom": zoom}
        return Tracking(self, video, self._lowest(min_score), settings | {"screen": screen}, refine)

    @property
    def _finds_ships(self) -> bool:
        return all(self.metadata.at_sea_level)

    def _lowest(self, min_score: float | None) -> float:
        return self.metadata.threshold if min_score is None else max(min_score, _LOWEST_SCORE)

    def _working_size(self, scene: Scene, metres: np.ndarray | None) -> tuple[np.ndarray, str]:
        """The scene's size in the model's pixels, and a note if its resolution decided that."""
        coverage, size = self.metadata.coverage, np.array((scene.width, scene.height))
        note, factors = "", np.full(2, coverage.scale)
        if metres is not None and coverage.resolution:
            ratios = metres / coverage.resolution
            if np.abs(ratios - 1).max() > _NEAR_ENOUGH:
                factors *= ratios
                shown = f"{metres[0]:.3g} x {metres[1]:.3g} m"
                note = f", resampled from {shown} to the model's {coverage.resolution:.3g} m"
                if ratios.max() > _LARGEST_ENLARGEMENT:
                    raise UserError(
                        f"{scene.name}: its {shown} pixels are too coarse for a model trained at "
                        f"{coverage.resolution:.3g} m. If they are finer, give --resolution."
                    )
            return factors * size, note
        if metres is not None and self._finds_ships and metres.min() > _COARSEST_FOR_SHIPS:
            raise UserError(
                f"{scene.name}: its {metres.min():.3g} m pixels are too coarse to show a ship's "
                f"shape (over {_COARSEST_FOR_SHIPS} m). If they are finer, give --resolution."
            )
        if metres is not None:
            # Square pixels of the same area give objects their shape, and keep the pixel count.
            side, finest = np.sqrt(metres.prod()), self.metadata.finest_resolution
            if metres.max() > _NEARLY_SQUARE * metres.min() or side < (1 - _NEAR_ENOUGH) * finest:
                side = max(side, finest)
                size = size * metres / side
                note = f", resampled from {metres[0]:.3g} x {metres[1]:.3g} m to {side:.3g} m"
        if size.max() <= coverage.largest_image:
            # Like the training images, so sized as they were.
            factors[:] = self.metadata.model_input.factor(*size)
        return factors * size, note


def _within(result: SceneResult, area: SearchArea, ground: Ground) -> SceneResult:
    """The objects in the ground that was to be searched, with the names of their areas."""
    if not result.footprints:
        raise ground.missed(result.image)
    assert result.places is not None
    names = ground.areas_at(result.places[:, 0])
    inside = np.array([name is not None for name in names], bool)
    if area.names:
        shares = {n: round(area.share_covered(n, [f]), 6) for n, f in result.footprints.items()}
        result = replace(result, areas=names, shares=shares)
    return result.select(inside)


def _too_long_for_ships(
    found: Detections, metadata: ModelMetadata, metres: np.ndarray
) -> np.ndarray:
    is_ship = np.isin(metadata.classes, ship_classes(metadata.classes))[found.labels]
    return is_ship & (((box_sizes(found.boxes) - _BLUR_PIXELS) * metres).max(1) > _LONGEST_SHIP)


def _within_limits(scene: Scene, size: np.ndarray) -> tuple[int, int]:
    width, height = np.maximum(1, np.rint(size)).astype(int).tolist()
    if max(width, height) > MAX_SIDE or width * height > MAX_PIXELS:
        raise UserError(
            f"{scene.name}: would be {width:,} x {height:,} px at the model's scale, which is "
            "over the limit. Cut it into parts."
        )
    return width, height


def check_settings(
    min_score: float | None, resolution: float | None, tile: int | None, zoom: Zoom | None
) -> None:
    if zoom is not None and not 1 / _LARGEST_ENLARGEMENT <= zoom[0] <= zoom[1] <= 100:
        raise UserError(f"--zoom {zoom[0]:g}:{zoom[1]:g}: expected LOW:HIGH, from 0.125 to 100.")
    if min_score is not None and not 0 <= min_score <= 1:
        raise UserError(f"--min-score {min_score}: expected a score from 0 to 1.")
    if resolution is not None and not 0 < resolution < 1e5:
        raise UserError(f"--resolution {resolution}: expected metres a pixel, above zero.")
    if tile is not None and not 64 <= tile <= 8192:
        raise UserError(f"--tile {tile}: expected 64 to 8192 pixels.")


def _pixel_size(raster: Raster, georeference: Georeference | None) -> np.ndarray | None:
    """Metres on the ground for a pixel along x and along y, where they are known."""
    if georeference is None:
        return np.array(raster.pixel_size) if raster.pixel_size else None
    try:
        metres = np.array(georeference.resolution(raster.width, raster.height))
    except GDAL_ERRORS:
        metres = np.full(2, np.nan)
    if not (np.isfinite(metres) & (metres > 0)).all():
        raise UserError(
            f"{raster.name}: its georeferencing gives no place on Earth. Mend or remove it."
        )
    return metres


def _places(found: Detections, metadata: ModelMetadata, georeference: Georeference) -> np.ndarray:
    """Longitude and latitude of each centre and corner. Ships are placed at sea level."""
    points = np.concatenate([found.corners.mean(1, keepdims=True), found.corners], axis=1)
    at_sea = np.array(metadata.at_sea_level)[found.labels]
    places = np.empty(points.shape)
    places[at_sea] = georeference.at_sea_level().lonlat(points[at_sea])
    places[~at_sea] = georeference.lonlat(points[~at_sea])
    return places
