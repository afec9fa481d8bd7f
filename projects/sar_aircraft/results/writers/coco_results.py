"""COCO results: the plain list of detections that pycocotools' `loadRes` takes."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from sar_aircraft.errors import UserError
from sar_aircraft.labels.class_names import canonical_name
from sar_aircraft.results.writers.tables import coco_data_set

if TYPE_CHECKING:
    from sar_aircraft.results.result import SceneResult


def is_coco_results(path: Path) -> bool:
    """They are named as mmdet names them."""
    return path.name.lower().endswith(".bbox.json")


class CocoIds:
    """The ids that a COCO data set gives to its images and categories."""

    def __init__(self, data_set: dict[str, Any], name: object) -> None:
        self._name = name
        self._categories = {_key(each["name"]): each["id"] for each in data_set["categories"]}
        self._images: dict[str, list[tuple[tuple[str, ...], Any]]] = defaultdict(list)
        for image in data_set["images"]:
            parts = _parts(image["file_name"])
            self._images[parts[-1]].append((parts, image["id"]))

    @classmethod
    def read(cls, path: Path) -> CocoIds:
        try:
            return cls(json.loads(path.read_bytes()), path)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise UserError(
                f"{path}: is not a COCO file with images and categories. Give the labels' file."
            ) from error

    @classmethod
    def of(cls, results: Sequence[SceneResult]) -> CocoIds:
        """Those of the .json file that the same results make."""
        return cls(coco_data_set([result.best(0) for result in results]), "The data set")

    @staticmethod
    def missing(path: Path) -> UserError:
        return UserError(
            f"{path}: COCO results hold ids, not names. Give the labels' file as --coco-ids "
            "(coco_ids= in Python), or add a plain .json output to name the ids."
        )

    def image_id(self, name: str) -> Any:
        """Either name may have more folders in front than the other."""
        parts = _parts(name)
        alike = self._images.get(parts[-1], [])
        ids = [number for theirs, number in alike if theirs == parts] or [
            number for theirs, number in alike if theirs[-len(parts) :] == parts[-len(theirs) :]
        ]
        ids = ids or [number for _, number in alike]
        if len(ids) != 1:
            raise UserError(
                f"{self._name}: lists {len(ids) or 'no'} images named {name}. Give the labels of "
                "these images, or only the images that it lists."
            )
        return ids[0]

    def category_ids(self, classes: Sequence[str]) -> list[int]:
        """A class that the labels lack gets a spare id, which COCOeval passes over."""
        if len(classes) == len(self._categories) == 1:
            return list(self._categories.values())
        spare = count(max(self._categories.values(), default=0) + 1)
        if lacking := [name for name in classes if _key(name) not in self._categories]:
            if len(lacking) == len(classes):
                raise UserError(
                    f"{self._name}: has none of the model's classes ({', '.join(classes)}). "
                    "Rename its categories."
                )
            logging.getLogger(__name__).warning(
                "%s has no category for %s, which will not be scored.",
                self._name,
                ", ".join(lacking),
            )
        return [
            next(spare) if name in lacking else self._categories[_key(name)] for name in classes
        ]


def _key(name: str) -> str:
    return canonical_name(name).casefold()


def _parts(name: str) -> tuple[str, ...]:
    return PurePosixPath(name.replace("\\", "/")).parts


def write_coco_results(results: Sequence[SceneResult], path: Path, ids: CocoIds) -> None:
    images = [ids.image_id(result.image) for result in results]
    categories = ids.category_ids(results[0].classes)
    detections = [
        {
            "image_id": images[each["image_id"] - 1],
            "category_id": categories[each["category_id"] - 1],
            "bbox": each["bbox"],
            "score": each["score"],
        }
        for each in coco_data_set(results)["annotations"]
    ]
    path.write_text(json.dumps(detections), encoding="utf-8")
