"""Choose the channels that a rate removes, and remove them."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from sar_aircraft.compression.pruning.reconstruction import Behaviour, observe, reconstruct
from sar_aircraft.compression.pruning.ties import INPUT, OUTPUT, Tie, find_ties
from sar_aircraft.errors import UserError
from sar_aircraft.models.narrowing import remove_channels


class Pruned(NamedTuple):
    model: nn.Module
    removed: dict[str, tuple[list[int], list[int]]]
    """For each layer's name, the input and the output channels that it lost."""
    errors: dict[str, tuple[float, float]]


class Pruner:
    """Prunes copies of one model, at any rate. `images` are as its backbone takes them."""

    def __init__(self, model: Any, images: Tensor, scope: str) -> None:
        self._model, self._images = model.eval(), images
        self._ties = [
            tie
            for tie in find_ties(copy.deepcopy(model), images[:1])
            if scope == "all" or all(name.startswith("backbone.") for name in _makers(tie))
        ]
        self._seen: dict[str, Behaviour] = {}

    def emptied_by(self, rate: float) -> Tie | None:
        return next((tie for tie in self._ties if round(tie.width * (1 - rate)) < 1), None)

    def pruned(self, rate: float, *, refit: bool = True) -> Pruned:
        if tie := self.emptied_by(rate):
            raise UserError(
                f"--rate {rate:g} would leave none of the {tie.width} channels of {tie.name}. "
                f"Give a rate under {1 - 0.5 / tie.width:.3g}."
            )
        self._seen = self._seen or observe(self._model, self._images)
        removed: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for tie in self._ties:
            dropped = np.argsort(-_usefulness(tie, self._seen))[kept_width(tie.width, rate) :]
            for (name, side), rows in tie.members.items() if len(dropped) else ():
                removed[name][side].extend({*rows[np.isin(rows[:, 1], dropped), 0].tolist()})
        model = copy.deepcopy(self._model)
        for name, (inputs, outputs) in removed.items():
            remove_channels(model.get_submodule(name), inputs, outputs)
        errors = reconstruct(model, self._images, self._seen, removed) if refit else {}
        return Pruned(model, dict(removed), errors)


def kept_width(width: int, rate: float) -> int:
    """Processors work on channels in blocks, so an odd width is no faster than the next block."""
    wanted = width * (1 - rate)
    block = 8 if width >= 32 else 4 if width >= 16 else 1
    return min(width, block * round(wanted / block) if wanted >= block else round(wanted))


def losses_after(
    earlier: Mapping[str, Sequence[int]], removed: Mapping[str, Sequence[Sequence[int]]]
) -> dict[str, list[int]]:
    """For the description of a model that may have been pruned before."""
    losses = {name: list(counts) for name, counts in earlier.items()}
    for name, sides in removed.items():
        counts = zip(losses.get(name, (0, 0)), sides, strict=True)
        losses[name] = [count + len(channels) for count, channels in counts]
    return losses


def _makers(tie: Tie) -> Iterator[str]:
    # SSD's normalisation stands in the neck, but only rescales the backbone's channels.
    return (name for name, side in tie.members if side == OUTPUT and "l2_norm" not in name)


def _usefulness(tie: Tie, seen: Mapping[str, Behaviour]) -> np.ndarray:
    """How much the layers that read each channel rely on it."""
    total = np.zeros(tie.width)
    for (name, side), rows in tie.members.items():
        if side == INPUT:
            np.add.at(total, rows[:, 1], seen[name].reliance[rows[:, 0]])
    return total
