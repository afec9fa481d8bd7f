import numpy as np
import pytest

from sar_aircraft.datasets.formats import read_labels
from sar_aircraft.datasets.simulator import simulate_scene, write_simulated_set
from sar_aircraft.errors import UserError


def test_aircraft_are_bright_where_their_boxes_say():
    image, objects = simulate_scene(np.random.default_rng(0), 320, 6)
    assert len(objects) == 6
    for found in objects:
        x1, y1, x2, y2 = map(int, found.box)
        assert np.quantile(image[y1:y2, x1:x2], 0.97) > 2.5 * np.median(image)


def test_a_written_set_reads_back_and_is_never_written_over(scenes):
    samples = read_labels(scenes).splits["train"]
    assert [bool(sample.objects) for sample in samples] == [True] * 9 + [False]
    with pytest.raises(UserError, match="not empty"):
        write_simulated_set(scenes, 1)
