"""Finished scenes, kept on disk until a job's outputs are written, so that it can resume."""

import hashlib
import json
import shutil
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from sar_aircraft.files import atomic_write_text
from sar_aircraft.imagery.acquisition import parse_time, time_text
from sar_aircraft.imagery.products import Product
from sar_aircraft.imagery.scene_ref import SceneRef
from sar_aircraft.results.result import SceneResult
from sar_aircraft.version import __version__

_ARRAYS = {
    "boxes": (np.float64, (-1, 4)),
    "scores": (np.float32, (-1,)),
    "labels": (np.int64, (-1,)),
    "rotated": (np.float64, (-1, 5)),
    "hulls": (np.float64, (-1, 2, 2)),
    "places": (np.float64, (-1, 5, 2)),
    "pixel_size": (np.float64, (2,)),
    "areas": (object, (-1,)),
    "windows": (np.int64, (-1, 4)),
    "candidate_scores": (np.float32, (-1,)),
    "candidate_places": (np.float64, (-1, 5, 2)),
}
_GEOMETRIES = ("footprints", "areas_in_pixels")
_VERSION = 5


class Journal:
    """An entry holds only for the same files, side-cars included, model, settings and release."""

    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self.folder, self._settings = folder, [__version__, _VERSION, settings]
        self._entries: dict[Product, Path] = {}

    def get(self, image: Product) -> SceneResult | None:
        if not (entry := self._entry(image)).exists():
            return None
        record = json.loads(entry.read_text(encoding="utf-8"))
        for name, (dtype, shape) in _ARRAYS.items():
            if record.get(name) is not None:
                record[name] = np.array(record[name], dtype).reshape(shape)
        for field in filter(record.get, _GEOMETRIES):
            record[field] = {name: shapely.from_wkb(wkb) for name, wkb in record[field].items()}
        record["time"] = record["time"] and parse_time(record["time"])
        record["scene"] = SceneRef(image, *record["scene"])
        return SceneResult(**record | {"classes": tuple(record["classes"])})

    def put(self, image: Product, result: SceneResult) -> None:
        record = {f.name: getattr(result, f.name) for f in fields(result)}
        record["scene"] = result.scene.values, result.scene.bands
        for field in filter(record.get, _GEOMETRIES):
            record[field] = {name: each.wkb_hex for name, each in record[field].items()}
        record["time"] = time_text(result.time)
        atomic_write_text(self._entry(image), json.dumps(record, default=np.ndarray.tolist))

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _entry(self, image: Product) -> Path:
        """The files are looked at once, before detection, so a change during it is noticed."""
        if image not in self._entries:
            versions = [
                (str(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
                for file in image.files_on_disk()
                for status in [file.stat()]
            ]
            key = json.dumps([str(image), versions, self._settings])
            name = hashlib.sha256(key.encode()).hexdigest()[:32]
            self._entries[image] = self.folder / f"{name}.json"
        return self._entries[image]
