"""Let the training processes of one machine share the result of slow work."""

import socket
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from torch import distributed


def once_per_machine[T](make: Callable[[], T]) -> T:
    """Call `make` in each machine's first process, and give the others a copy of its result."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return make()
    # The run's own group would give up on a wait of more than some minutes.
    group: Any = distributed.new_group(backend="gloo", timeout=timedelta(days=1))

    def gathered(value: Any) -> list[Any]:
        values = [None] * distributed.get_world_size()
        distributed.all_gather_object(values, value, group)
        return values

    first = gathered(socket.gethostname()).index(socket.gethostname())
    if distributed.get_rank() != first:
        return gathered(None)[first]
    gathered(result := make())
    return result
