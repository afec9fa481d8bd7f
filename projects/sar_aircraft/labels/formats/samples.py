"""What every reader does with an image and its objects, once it has parsed them."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sar_aircraft.errors import UserError
from sar_aircraft.geo.locations import file_on_disk, locate
from sar_aircraft.imagery.products import open_raster
from sar_aircraft.imagery.raster import image_size
from sar_aircraft.labels.formats.exif import in_stored_pixels, read_jpeg_header
from sar_aircraft.labels.formats.layout import Layout
from sar_aircraft.labels.label_set import (
    BACKGROUND_NAME,
    IGNORED_NAMES,
    Box,
    LabelledObject,
    LabelSet,
    Polygon,
    Sample,
    box_corners,
    envelope,
)
from sar_aircraft.labels.problems import LabelError, Place
from sar_aircraft.rotated import corners_of

type Placed = tuple[Place, LabelledObject]

GUESSED_SIDE = 1000
OUR_NAME = "sar-aircraft"
"""How `detect` signs the labels that it writes, which are in stored pixels."""


def image_fault(image: Path, error: UserError) -> LabelError:
    return LabelError(Place(image), str(error).removeprefix(f"{image}: "))


def rotated_corners(box: Sequence[float]) -> Polygon:
    """The corners of (cx, cy, w, h, angle), with the angle in radians, clockwise on screen."""
    return tuple(corners_of(np.array(box)).ravel().round(4).tolist())


def rotated_about_centre(found: LabelledObject, degrees: float) -> LabelledObject:
    """Apply CVAT's `rotation`. CVAT stores the box as it was before it was turned clockwise."""
    x1, y1, x2, y2 = found.box
    if not degrees % 360 or x2 <= x1 or y2 <= y1:
        return found
    box = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, math.radians(degrees)
    corners = rotated_corners(box)
    return found._replace(box=envelope(corners), outline=(corners,))


def open_sample(
    layout: Layout,
    labels: LabelSet,
    image: Path,
    place: Place,
    stated_size: Sequence[object] = (),
    *,
    ignores_exif: bool = False,
    **fields: Any,
) -> Sample:
    """An image with no objects yet, at the size that its labels refer to.

    Labelling tools show a JPEG turned by its EXIF orientation, so its labels are taken to be
    turned too, and `add_sample` turns them back. They are taken as they stand if the stated size
    shows that, or if the tool that wrote them `ignores_exif`.
    """
    size = stated = _as_size(layout.kept_sizes.get(image.stem, stated_size))
    has_image, product = False, layout.products.get(image)
    if not image.exists():
        labels.missing_images.append((place, image))
    elif header := read_jpeg_header(image):
        size, has_image = header.size, True
        if header.shown_size != size and stated in (size, header.shown_size):
            ignores_exif = stated == size
        if header.orientation > 1 and not ignores_exif and image.stem not in layout.kept_images:
            labels.orientations[image], size = header.orientation, header.shown_size
        else:
            labels.orientations.pop(image, None)
    else:
        try:
            if product:
                with closing(open_raster(product)) as raster:
                    size, has_image = (raster.width, raster.height), True
            else:
                size, has_image = image_size(image), True
        except UserError as error:
            labels.problems.append(image_fault(image, error).problem)
    if stated and stated != size:
        labels.note(place, f"states a size of {stated}; that of the image, {size}, is used.")
    is_inside = image.parts[: len(layout.root.parts)] == layout.root.parts
    name = ("/".join(layout.parts(image)) or image.name) if is_inside else image.as_posix()
    if product:
        image, fields["product"] = file_on_disk(locate(product.images[0])), product
    width, height = size or (GUESSED_SIDE, GUESSED_SIDE)
    return Sample(
        name, image, width, height, (), has_image=has_image, has_size=bool(size), **fields
    )


def add_sample(
    labels: LabelSet, splits: Sequence[str], sample: Sample, objects: Sequence[Placed]
) -> None:
    kept = []
    # A folder's name is its class, whatever that name means to a labelling tool.
    ignored = () if labels.format == "folders" else IGNORED_NAMES
    if ignored:
        objects = [(place, found) for place, found in objects if found.name != BACKGROUND_NAME]
    for place, found in objects:
        with labels.going_on():
            if _is_usable(labels, place, found.box, sample):
                kept.append(found)
                (labels.ignored if found.name in ignored else labels.first_uses).setdefault(
                    found.name, place
                )
    seen: dict[Box, LabelledObject] = {}
    for place, found in objects:
        if (earlier := seen.setdefault(found.box, found)) is not found:
            labels.note(place, f"this {found.name} repeats the box of a {earlier.name} before it.")
    sample = replace(sample, objects=tuple(kept))
    if not sample.has_image and kept and not labels.in_fractions:
        # With no image to say otherwise, it is the size that gives way.
        width, height = (max(found.box[side] for found in kept) for side in (2, 3))
        if not sample.has_size or any(_is_outside(found.box, sample) for found in kept):
            width, height = max(sample.width, width), max(sample.height, height)
            sample = replace(
                sample, width=math.ceil(width), height=math.ceil(height), has_size=False
            )
    if orientation := labels.orientations.get(sample.image):
        sample = in_stored_pixels(sample, orientation)
    if any(found.name in ignored for found in kept):
        sample = _without_ignored_ground(sample)
    for split in splits:
        labels.splits.setdefault(split, []).append(sample)


def _without_ignored_ground(sample: Sample) -> Sample:
    """Regions to ignore become ground outside the reviewed area. Objects in them stay whole."""
    import shapely  # `detect` imports this module, and may need no geometry.

    from sar_aircraft.geo.polygons import merged

    objects = tuple(found for found in sample.objects if found.name not in IGNORED_NAMES)
    regions = merged(
        shapely.Polygon(np.reshape(polygon, (-1, 2)))
        for found in sample.objects
        if found.name in IGNORED_NAMES
        for polygon in found.outline or (box_corners(found.box),)
    )
    regions -= merged(shapely.box(*found.box) for found in objects)
    area = sample.reviewed_area
    area = shapely.box(0, 0, sample.width, sample.height) if area is None else area
    return replace(sample, objects=objects, reviewed_area=area - regions)


def _as_size(stated: Sequence[object]) -> tuple[int, int] | None:
    try:
        width, height = (round(float(str(side))) for side in stated)
    except ValueError, OverflowError:
        return None
    return (width, height) if min(width, height) > 0 else None


def _is_outside(box: Box, sample: Sample) -> bool:
    x1, y1, x2, y2 = box
    return x2 <= 0 or y2 <= 0 or x1 >= sample.width or y1 >= sample.height


def _is_usable(labels: LabelSet, place: Place, box: Box, sample: Sample) -> bool:
    x1, y1, x2, y2 = box
    if x2 > x1 and y2 > y1 and not (sample.has_size and _is_outside(box, sample)):
        return True
    shown = f"the box ({x1:g}, {y1:g}, {x2:g}, {y2:g})"
    if x2 < x1 or y2 < y1:
        raise LabelError(
            place, f"{shown} is inside out; expected x1 < x2 and y1 < y2. Mend the label."
        )
    if x2 == x1 or y2 == y1:
        labels.note(place, f"{shown} has no area and is left out.")
        return False
    shown += f" lies outside its {sample.width} x {sample.height} px image"
    if not sample.has_image:
        labels.note(place, f"{shown}, if that stated size is right.")
        return True
    raise LabelError(place, f"{shown}. Mend the label, or check that the image was not resized.")
