import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from sar_aircraft.datasets.decoded_images import DecodedImages

GREY = np.random.default_rng(0).integers(256, size=(5, 7), dtype=np.uint8)


@pytest.fixture(autouse=True)
def disk(monkeypatch):
    usage = SimpleNamespace(free=2**40)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    return usage


@pytest.mark.parametrize(
    ("image", "planes"),
    [(GREY, 1), (np.dstack([GREY] * 3), 1), (np.dstack([GREY, GREY, ~GREY]), 3)],
)
def test_another_process_reads_an_image_back_without_decoding(image, planes, tmp_path):
    first, second = DecodedImages(tmp_path), DecodedImages(tmp_path)
    first.get("a", lambda: image)
    assert np.array_equal(second.get("a", pytest.fail), image)
    (file,) = first.folder.iterdir()
    assert file.stat().st_size // GREY.size == planes
    del first, second
    assert not any(tmp_path.iterdir())


def test_a_full_disk_or_a_cut_file_costs_only_time(tmp_path, disk):
    cache = DecodedImages(tmp_path)
    cache.get("a", lambda: GREY)
    (file,) = cache.folder.iterdir()
    file.write_bytes(file.read_bytes()[:20])
    disk.free = 10**6
    for key in "ab":
        assert np.array_equal(cache.get(key, lambda: GREY), GREY)
    assert list(cache.folder.iterdir()) == [file]
