"""A data set's duplicates, leaks between splits and conflicting labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sar_aircraft.labels.audit.box_transfer import BoxTransfer, Conflict
from sar_aircraft.labels.audit.links import Link, both_ways, group_numbers
from sar_aircraft.labels.audit.search import find_links
from sar_aircraft.labels.label_set import SPLITS, UNLISTED, LabelSet, Sample


@dataclass(frozen=True)
class Audit:
    samples: list[Sample]
    splits: list[str]
    """The split of each sample. An image that two splits list is in `samples` twice."""
    links: list[Link]
    withheld: frozenset[str] = frozenset()
    """The splits whose labels are withheld. Their lack of boxes is no conflict."""

    @classmethod
    def of(cls, labels: LabelSet) -> Audit:
        named = [(s, name) for name in (*SPLITS, UNLISTED) for s in labels.splits.get(name, ())]
        samples, splits = [sample for sample, _ in named], [name for _, name in named]
        first_listing: dict[str, int] = {}
        listed_twice = [
            Link.shifted(first, index, "identical", (0, 0))
            for index, sample in enumerate(samples)
            if (first := first_listing.setdefault(sample.name, index)) != index
        ]
        by_pair = {link[:2]: link for link in (*find_links(samples, splits), *listed_twice)}
        return cls(samples, splits, list(by_pair.values()), frozenset(labels.withheld))

    @cached_property
    def groups(self) -> list[list[int]]:
        """The connected components of two or more images, the largest first."""
        members: dict[int, list[int]] = {}
        for index, number in enumerate(group_numbers(len(self.samples), self.links).tolist()):
            members.setdefault(number, []).append(index)
        return sorted(
            (group for group in members.values() if len(group) > 1), key=len, reverse=True
        )

    def crosses_splits(self, link: Link) -> bool:
        splits = {self.splits[link.first], self.splits[link.second]}
        return len(splits) == 2 and UNLISTED not in splits

    @cached_property
    def leaking(self) -> dict[str, list[int]]:
        """By split, the images that share pixels or objects with another split."""
        ends = sorted({end for link in self.links if self.crosses_splits(link) for end in link[:2]})
        names = [name for name in SPLITS if name in self.splits]
        return {name: [index for index in ends if self.splits[index] == name] for name in names}

    @cached_property
    def conflicts(self) -> list[Conflict]:
        """The conflicting labels. Each is listed once, even if several links show it."""
        links = [
            link
            for link in self.links
            if self.withheld.isdisjoint(self.splits[end] for end in link[:2])
        ]
        distinct = {
            (conflict.link.second, *conflict.names, *conflict.box.round(-1)): conflict
            for conflict in BoxTransfer(self.samples).conflicts(links)
        }
        return list(distinct.values())


def seen_regions(trained: Sequence[Sample], scored: Sequence[Sample]) -> list[np.ndarray]:
    """For each scored image, the (N, 4) regions of it that a training image also shows."""
    samples = [*trained, *scored]
    regions: list[list[np.ndarray]] = [[] for _ in scored]
    for link in both_ways(find_links(samples, [0] * len(trained) + [1] * len(scored))):
        if link.first < len(trained) <= link.second:
            regions[link.second - len(trained)].append(link.shared_region(samples))
    return [np.array(each).reshape(-1, 4) for each in regions]
