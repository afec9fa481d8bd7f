"""Work on the next items of a sequence in threads, while the caller has this one."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager


def read_ahead[Item](items: Iterator[Item], count: int = 1) -> Generator[Item]:
    """Makes up to `count` items ahead, on a thread of its own."""
    with _threads(1) as reader:
        upcoming = deque(reader.submit(next, items, None) for _ in range(count))
        while (item := upcoming.popleft().result()) is not None:
            upcoming.append(reader.submit(next, items, None))
            yield item


def map_ahead[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result]:
    """As `map`, in order, with so many calls at a time."""
    with _threads(threads) as pool:
        calls = (pool.submit(function, item) for item in items)
        # With a few to spare, one slow item does not leave the other threads idle.
        with closing(read_ahead(calls, 2 * threads - 1)) as started:
            for call in started:
                yield call.result()


@contextmanager
def _threads(count: int) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(count)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
