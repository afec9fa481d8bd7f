import json
import shutil

import builders
import cv2
import pytest
from builders import only_message, replace_in, run, write
from pycocotools.coco import COCO

from sar_aircraft.labels.formats import inspect_labels, read_labels

FORMATS = ["voc", "gaofen", "yolo", "yolo-obb", "coco", "dota"]


def content(root):
    labels = inspect_labels(root)
    samples = {
        (split, s.image.stem[-1]): (s.width, s.height, s.objects, s.extras)
        for split, samples in labels.splits.items()
        for s in samples
    }
    return samples, labels.extras


def rich_coco(root):
    """With all that COCO holds and the others do not; its two splits use the same file names."""
    path = (
        builders.coco(builders.coco(root), "val", (1, 2)) / "annotations/instances_train2017.json"
    )
    document = json.loads(path.read_text()) | {"licenses": [{"id": 1, "name": "CC-BY"}]}
    document["categories"].append({"id": 9, "name": "light plane", "supercategory": "vehicle"})
    document["images"][0]["license"] = 1
    first, second, third = document["annotations"]
    first.update(segmentation=[[10, 20, 50.25, 21, 30, 60]], area=790.5, category_id=9)
    second.update(iscrowd=1, segmentation={"counts": [5, 5], "size": [100, 200]})
    third.update(bbox=[0.125, 1 / 4, 40.3, 30], segmentation=[[20, 0, 40, 10, 20, 30, 0, 20]])
    write(path, json.dumps(document))
    return root


def rich_voc(root):
    more = "<difficult>1</difficult><pose>Left</pose><part><name>wing</name></part><bndbox>"
    replace_in(builders.voc(root) / "Annotations/a.xml", "<bndbox>", more)
    write(root / "ImageSets/Main/train.txt", "a")
    write(root / "ImageSets/Main/test.txt", "c")
    return root


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("build", [rich_coco, rich_voc, builders.dota])
def test_nothing_is_lost_through_any_format(build, form, tmp_path):
    source = build(tmp_path / "源 set")
    assert run("data", "convert", source, tmp_path / "there", "--to", form) == 0
    back = read_labels(source).format
    assert run("data", "convert", tmp_path / "there", tmp_path / "back", "--to", back) == 0
    assert content(source) == content(tmp_path / "there") == content(tmp_path / "back")
    # Back in its own format, it needs no side file for that.
    (tmp_path / "back/sar-aircraft-kept.json").unlink(missing_ok=True)
    assert content(source) == content(tmp_path / "back")


def test_the_written_files_are_what_other_tools_expect(tmp_path):
    source = builders.voc(tmp_path / "voc")
    for form in ("coco", "yolo", "dota", "folders"):
        assert run("data", "convert", source, tmp_path / form, "--to", form) == 0
    coco = COCO(tmp_path / "coco/annotations/instances_train.json")
    found = coco.loadAnns(coco.getAnnIds(imgIds=1))
    assert [(coco.cats[a["category_id"]]["name"], a["bbox"], a["area"]) for a in found] == [
        ("A220", [10, 20, 40, 40], 1600),
        ("Boeing737", [100, 10, 60, 80], 4800),
    ]
    assert (tmp_path / "yolo/labels/train/b.txt").read_text() == "2 0.1 0.15 0.2 0.3\n"
    assert (tmp_path / "dota/train/labelTxt/b.txt").read_text() == "0 0 40 0 40 30 0 30 A220 0\n"
    assert cv2.imread(str(tmp_path / "folders/Boeing737/a_2.png")).shape[:2] == (80, 60)
    image = (source / "JPEGImages/a.jpg").read_bytes()
    assert (tmp_path / "yolo/images/train/a.jpg").read_bytes() == image


def test_an_edited_label_wins_over_what_was_kept(tmp_path):
    assert run("data", "convert", rich_voc(tmp_path / "voc"), tmp_path / "y", "--to", "yolo") == 0
    replace_in(tmp_path / "y/labels/train/a.txt", "2 0.15", "2 0.25")
    edited = read_labels(tmp_path / "y").splits["train"][0].objects[0]
    assert (edited.box, edited.difficult) == ((30, 20, 70, 60), False)


def test_labels_alone_convert_where_their_sizes_are_known(tmp_path, capsys):
    assert run("data", "convert", builders.voc(tmp_path / "a"), tmp_path / "b", "--to", "voc") == 0
    shutil.rmtree(tmp_path / "b/JPEGImages")
    assert run("data", "convert", tmp_path / "b", tmp_path / "c", "--to", "yolo") == 0
    assert content(tmp_path / "c") == content(tmp_path / "a")
    shutil.rmtree(builders.yolo(tmp_path / "y") / "images")
    capsys.readouterr()
    assert run("data", "convert", tmp_path / "y", tmp_path / "z", "--to", "voc") == 1
    assert "no size" in only_message(capsys)


def test_nothing_is_written_over_or_half_written(tmp_path, capsys):
    source = builders.voc(tmp_path / "voc")
    write(tmp_path / "used/notes.txt", "mine")
    for out, says in ((tmp_path / "used", "not empty"), (source / "new", "inside the data set")):
        assert run("data", "convert", source, out, "--to", "coco") == 1
        assert says in only_message(capsys)
    replace_in(source / "Annotations/a.xml", ">10<", ">70<")
    assert run("data", "convert", source, tmp_path / "new", "--to", "coco") == 1
    assert "inside out" in only_message(capsys)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["used", "voc"]
