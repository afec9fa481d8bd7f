from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from sar_aircraft.errors import UserError
from sar_aircraft.labels.label_set import LabelledObject, LabelSet, Sample
from sar_aircraft.labels.splits import assign_splits, make_splits, members, split_to_score


def sample(number, name="x", folder=Path()):
    objects = (LabelledObject(name, (0, 0, 5, 5)),)
    return Sample(f"{number}.png", folder / f"{number}.png", 9, 9, objects, has_image=False)


def splits_of(seed=0, **numbers):
    given = {name: [*map(sample, listed)] for name, listed in numbers.items()}
    return make_splits(LabelSet(Path(), "voc", given), seed)


def samples_of(splits):
    return {name: split.samples for name, split in splits.items()}


def names(splits):
    return {name: {s.name for s in split.samples} for name, split in splits.items()}


def test_no_split_gives_a_seeded_8_1_1():
    first = names(splits_of(train=range(200)))
    assert {name: len(v) for name, v in first.items()} == {"train": 160, "val": 20, "test": 20}
    assert len(set.union(*first.values())) == 200
    assert names(splits_of(train=reversed(range(200)))) == first
    assert names(splits_of(seed=1, train=range(200)))["test"] != first["test"]


def test_groups_stay_whole_and_rare_classes_reach_every_part():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(300), rng.integers(1, 8, 300))
    kinds = rng.choice(["common", "rare", "rarest"], 300, p=[0.8, 0.14, 0.06])
    samples = [sample(number, kinds[group]) for number, group in enumerate(groups)]
    parts = assign_splits(samples, [8, 1, 1], 0, groups)
    sides = [{groups[int(s.image.stem)] for s in part} for part in parts]
    assert sum(map(len, sides)) == 300
    totals = Counter(kinds[groups])
    for part, share in zip(parts, (0.8, 0.1, 0.1), strict=True):
        held = Counter(s.objects[0].name for s in part)
        assert {k: held[k] / totals[k] for k in totals} == pytest.approx(
            dict.fromkeys(totals, share), abs=0.02
        )


def test_a_remembered_split_survives_added_images(tmp_path):
    samples = [sample(number, folder=tmp_path) for number in range(90)]
    for each in samples:
        each.image.write_text(each.name)
    before = make_splits(LabelSet(tmp_path, "voc", {"train": samples[:50]}), 0)
    after = make_splits(
        LabelSet(tmp_path, "voc", {"train": samples}), 0, members(samples_of(before))
    )
    assert names(after)["test"] == names(before)["test"]
    assert len(after["train"].samples) == 80


@pytest.mark.parametrize("seed", range(4))
def test_a_grown_set_never_holds_out_what_the_starting_weights_learnt_from(tmp_path, seed):
    samples = [sample(number, folder=tmp_path) for number in range(100)]
    for each in samples:
        each.image.write_text(each.name)
    before = make_splits(LabelSet(tmp_path, "voc", {"train": samples[:30]}), 0)
    grown = LabelSet(tmp_path, "voc", {"train": samples})
    after = names(make_splits(grown, seed, members(samples_of(before)), split_new=True))
    assert all(images <= after[name] for name, images in names(before).items())
    assert {name: len(v) for name, v in after.items()} == {"train": 80, "val": 10, "test": 10}


def test_repeats_follow_a_settled_image_and_training_wins():
    groups, settled = np.array([0, 0, 1, 1, 2, 2, 3]), np.array([1, -1, 0, -1, 1, 0, -1])
    first, second = assign_splits([*map(sample, range(7))], [9, 1], 0, groups, settled)
    assert [s.image.stem for s in second] == ["0", "1"]
    assert len(first) == 5


def test_validation_comes_out_of_training_never_out_of_test():
    splits = names(splits_of(train=range(50), test=range(50, 60)))
    assert splits["test"] == {f"{n}.png" for n in range(50, 60)}
    assert (len(splits["train"]), len(splits["val"])) == (45, 5)


def test_an_image_in_two_splits_is_refused():
    with pytest.raises(UserError, match=r"9\.png: is in both the train and the test"):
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
