"""Georeferenced scenes of bright rectangles, a detector that finds them, and polygons for both."""

import json

import cv2
import numpy as np
import shapely
from builders import write_raster
from pyogrio import raw
from rasterio import Affine, warp

from sar_aircraft import Detector
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.metadata import Coverage, ModelMetadata
from sar_aircraft.structures.boxes import Detections

UTM = "EPSG:32650"
GRID = Affine(2, 0, 500_000, 0, -2, 4_000_000)


class Rectangles:
    name, screen, streams = "rectangles", None, 1

    def __init__(self):
        self.pixels_seen = 0

    def __call__(self, tile, min_score):
        self.pixels_seen += tile.size
        stats = cv2.connectedComponentsWithStats((tile[..., 0] > 128).astype(np.uint8))[2][1:, :4]
        boxes = np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]]).astype(np.float32)
        scores = (0.5 + stats[:, 2] / 200).astype(np.float32)
        return Detections(boxes, scores, np.zeros(len(boxes), np.int64))


def rectangle_detector(scale=1.0, name="ship", channels=1):
    model_input, coverage = ModelInput(channels, scale=scale), Coverage(scale, 10, 60)
    metadata = ModelMetadata(
        (name,), model_input, coverage, 0.3, iou_threshold=0.5, tile=512, notice="A toy."
    )
    return Detector(metadata, Rectangles(), "toy")


def picture_of(boxes, width=600, height=400):
    image = np.random.default_rng(0).integers(8, 13, (height, width), np.uint8)
    for x1, y1, x2, y2 in boxes:
        image[y1:y2, x1:x2] = 255
    return image


def write_scene(path, image, grid=GRID, crs=UTM, **profile):
    path.parent.mkdir(exist_ok=True)
    return write_raster(path, image, crs=crs, transform=grid, **profile)


def on_map(pixels, crs="EPSG:4326", grid=GRID, scene_crs=UTM):
    """A geometry, or (x1, y1, x2, y2), from a scene's pixels to a coordinate system."""
    pixels = shapely.box(*pixels) if isinstance(pixels, tuple) else pixels
    placed = shapely.affinity.affine_transform(pixels, grid.to_shapely())
    return shapely.geometry.shape(warp.transform_geom(scene_crs, crs, placed))


def write_areas(path, named, crs="EPSG:4326", field="name", **options):
    """`named` has each area in the pixels of GRID."""
    polygons = [on_map(each, crs) for each in named.values()]
    names = [np.array(list(named), object)]
    options |= {"driver": "KML"} if path.suffix == ".kml" else {}
    raw.write(
        path, shapely.to_wkb(polygons), names, [field], crs=crs, geometry_type="Polygon", **options
    )
    return path


def properties_in(path):
    return [each["properties"] for each in json.loads(path.read_bytes())["features"]]
