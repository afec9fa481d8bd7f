import cv2
import numpy as np
import pytest
from builders import crop, scene_set
from hypothesis import given
from hypothesis import strategies as st

from sar_aircraft.datasets.simulator import simulate_scene
from sar_aircraft.labels.audit.findings import Audit, seen_regions
from sar_aircraft.labels.audit.index import equal_pairs
from sar_aircraft.labels.formats import inspect_labels
from sar_aircraft.labels.label_set import LabelledObject


def scene(seed, size=256, aircraft=4):
    return simulate_scene(np.random.default_rng(seed), size, aircraft)


def audit_of(root, scenes, **lists):
    return Audit.of(inspect_labels(scene_set(root, scenes, **lists)))


def linked(audit):
    stems = [sample.image.stem for sample in audit.samples]
    return {(stems[link.first], stems[link.second]): link.kind for link in audit.links}


def test_independent_scenes_raise_no_alarm_even_under_one_logo(tmp_path):
    scenes = {f"s{seed}": scene(seed) for seed in range(150)}
    logo = scene(999)[0][:48, :48]
    for pixels, _ in scenes.values():
        pixels[:48, :48], pixels[:, -40:] = logo, 0
    assert audit_of(tmp_path, scenes).links == []


@pytest.mark.parametrize(
    ("name", "change", "kind"),
    [
        ("b.png", lambda p: p, "identical"),
        ("b.jpg", lambda p: p, "copy"),
        ("b.jpg", lambda p: (255 * (p / 255) ** 0.5).astype(np.uint8), "copy"),
        ("b.png", lambda p: cv2.convertScaleAbs(p, alpha=2.5), "copy"),
        ("b.jpg", lambda p: cv2.resize(p, (416, 320)), "copy"),
        ("b.png", lambda p: p[100:, 30:200], "overlap"),
    ],
)
def test_copies_are_found_by_their_pixels(name, change, kind, tmp_path):
    scenes = {key: (scene(seed)[0], []) for seed, key in enumerate("acd")}
    assert linked(audit_of(tmp_path, scenes | {name: (change(scenes["a"][0]), [])})) == {
        ("a", "b"): kind
    }


@pytest.mark.parametrize("turn", [np.fliplr, np.rot90, np.transpose, lambda p: np.rot90(p, 3)])
def test_a_turned_copy_is_mapped_onto_its_original(turn, tmp_path):
    pixels, mask = scene(0)[0][:200], np.zeros((200, 256))
    mask[20:50, 30:90] = 1
    rows, columns = np.nonzero(turn(mask))
    (link,) = audit_of(tmp_path, {"a": (pixels, []), "b": (turn(pixels), [])}).links
    expected = [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]
    np.testing.assert_allclose(link.transfer(np.array([30, 20, 90, 50.0])), expected, atol=1e-6)


@pytest.mark.parametrize(("with_images", "kind"), [(True, "overlap"), (False, "boxes")])
def test_overlapping_crops_leak_and_show_their_conflicts(with_images, kind, tmp_path):
    whole = scene(1, 512, 40)
    scenes = {"a": crop(whole, 0, 0), "b": crop(whole, 40, 30), "far": crop(whole, 256, 290, 220)}
    pixels, objects = scenes["b"]
    renamed, dropped, *_ = (o for o in objects if o.box[2] < 216 and o.box[3] < 226)
    kept = [o._replace(name="ship") if o is renamed else o for o in objects if o is not dropped]
    scenes["b"] = pixels, kept
    scenes = {name: (p if with_images else None, o) for name, (p, o) in scenes.items()}
    audit = audit_of(tmp_path, scenes, train=["a", "far"], test=["b"])
    assert linked(audit) == {("a", "b"): kind}
    assert audit.leaking == {"train": [0], "test": [2]}
    assert {(c.names, tuple(c.box)) for c in audit.conflicts} == {
        ((renamed.name, "ship"), renamed.box),
        ((dropped.name, None), dropped.box),
    }
    (region,) = seen_regions(audit.samples[:2], audit.samples[2:])
    assert region.tolist() == [[0, 0, 216, 226]]


def test_boxes_of_one_size_repeat_by_chance_and_are_no_evidence(tmp_path):
    def two_boxes(rng):
        return [
            LabelledObject("tank", (x, y, x + 20, y + 20))
            for x, y in rng.integers(0, 230, (2, 2)).tolist()
        ]

    rng = np.random.default_rng(0)
    assert audit_of(tmp_path, {f"s{n}": (None, two_boxes(rng)) for n in range(800)}).links == []


def test_an_image_that_two_lists_name_leaks(tmp_path):
    audit = audit_of(tmp_path, {"a": (None, []), "b": (None, [])}, train=["a", "b"], test=["b"])
    assert audit.leaking == {"train": [1], "test": [2]}


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 2)), max_size=30))
def test_each_key_meets_every_side_that_has_it_in_few_pairs(rows):
    keys, sides = np.array(rows, int).reshape(-1, 2).T
    pairs = equal_pairs(keys, sides).tolist()
    assert all(keys[first] == keys[second] for first, second in pairs)
    assert len(pairs) <= 4 * len(rows)
    for index, (key, side) in enumerate(rows):
        met = {sides[sum(pair) - index] for pair in pairs if index in pair}
        assert met - {side} == {s for k, s in rows if k == key} - {side}


def test_withheld_labels_leak_but_do_not_conflict(tmp_path):
    pixels, objects = scene(0)
    audit = audit_of(tmp_path, {"a": (pixels, objects), "b": (pixels, [])}, train=["a"], test=["b"])
    assert (audit.leaking, audit.conflicts) == ({"train": [0], "test": [1]}, [])
