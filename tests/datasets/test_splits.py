from pathlib import Path

import pytest

from sar_aircraft.datasets.labels import LabelSet, Sample
from sar_aircraft.datasets.splits import make_splits, split_to_score
from sar_aircraft.errors import UserError


def splits_of(seed=0, **numbers):
    given = {
        name: [Sample(f"{n}.png", Path(f"{n}.png"), 9, 9, ()) for n in members]
        for name, members in numbers.items()
    }
    return make_splits(LabelSet(Path(), "VOC", given), seed)


def names(splits):
    return {name: {s.name for s in split.samples} for name, split in splits.items()}


def test_no_split_gives_a_seeded_8_1_1():
    first = names(splits_of(train=range(200)))
    assert {name: len(v) for name, v in first.items()} == {"train": 160, "val": 20, "test": 20}
    assert len(set.union(*first.values())) == 200
    assert names(splits_of(train=reversed(range(200)))) == first
    assert names(splits_of(seed=1, train=range(200)))["test"] != first["test"]


def test_added_images_move_no_training_image_into_the_test_split():
    before, after = names(splits_of(train=range(200))), names(splits_of(train=range(260)))
    assert not before["train"] & after["test"]


def test_validation_comes_out_of_training_never_out_of_test():
    splits = names(splits_of(train=range(50), val=range(50), test=range(50, 60)))
    assert splits["test"] == {f"{n}.png" for n in range(50, 60)}
    assert (len(splits["train"]), len(splits["val"])) == (45, 5)


def test_an_image_in_two_splits_is_refused():
    with pytest.raises(UserError, match=r"9\.png is in both the train and the test"):
        splits_of(train=range(10), test=range(9, 12))


@pytest.mark.parametrize(
    ("given", "name", "says"),
    [
        ({"train": range(5)}, "test", "8:1:1"),
        ({"train": range(5), "val": [7]}, "val", "no test split"),
        ({"train": [1]}, "train", "say nothing about unseen data"),
    ],
)
def test_the_scored_split_says_what_it_is(given, name, says):
    split = split_to_score(splits_of(**given), None)
    assert split.name == name
    assert says in str(split)
