"""Find all links among some images. They are cached, because reading every pixel is slow."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

import numpy as np
from platformdirs import user_cache_path

from sar_aircraft.files import atomic_write_text
from sar_aircraft.labels.audit.box_pairs import box_links
from sar_aircraft.labels.audit.links import Link
from sar_aircraft.labels.audit.pixels import pixel_links, pixels_key
from sar_aircraft.labels.label_set import Sample

_METHOD = b"1"  # Raise it with any change to what the search finds.


def find_links(samples: Sequence[Sample], splits: Sequence[object] | None = None) -> list[Link]:
    """A pair has at most one link. An image is linked directly to every split that repeats it."""
    numbers = np.unique(np.array(splits or [0] * len(samples)), return_inverse=True)[1]
    if not any(sample.has_image for sample in samples):
        return _search(samples, numbers)
    digest = hashlib.sha256(_METHOD + numbers.tobytes())
    for sample in samples:
        key = sample.has_image and pixels_key(sample)
        facts = key, sample.width, sample.height, sample.values, sample.bands
        digest.update(repr(facts).encode() + sample.boxes.tobytes())
    path = user_cache_path("sar-aircraft") / "links" / f"{digest.hexdigest()}.json"
    with suppress(OSError, ValueError):
        rows = json.loads(path.read_bytes())
        return [Link(first, second, kind, np.array(matrix)) for first, second, kind, matrix in rows]
    links = _search(samples, numbers)
    with suppress(OSError):  # A read-only home only makes the next search as slow as this one.
        atomic_write_text(path, json.dumps([(*link[:3], link.matrix.tolist()) for link in links]))
    return links


def _search(samples: Sequence[Sample], splits: np.ndarray) -> list[Link]:
    by_pair: dict[tuple[int, int], Link] = {}
    for link in chain(pixel_links(samples, splits), box_links(samples, splits)):
        by_pair.setdefault((link.first, link.second), link)
    return list(by_pair.values())
