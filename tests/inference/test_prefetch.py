import itertools
import threading
from contextlib import closing

import pytest

from sar_aircraft.inference.prefetch import map_ahead


def test_calls_overlap_and_their_results_keep_their_order():
    second_is_done = threading.Event()

    def square(number):
        assert number != 1 or second_is_done.wait(10)
        if number == 2:
            second_is_done.set()
        return number**2

    assert list(map_ahead(square, range(1, 6), 2)) == [1, 4, 9, 16, 25]


def test_an_endless_source_is_read_only_a_little_ahead():
    source = itertools.count()
    with closing(map_ahead(str, source, 2)) as results:
        assert [next(results), next(results)] == ["0", "1"]
    assert next(source) <= 5


def test_an_error_comes_after_the_results_before_it():
    results = map_ahead(lambda number: 6 // number, [3, 2, 0, 1], 2)
    assert [next(results), next(results)] == [2, 3]
    with pytest.raises(ZeroDivisionError):
        next(results)
