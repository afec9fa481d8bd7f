import shutil

import builders
import pytest
from builders import OBJECTS, replace_in, write

from sar_aircraft.errors import UserError
from sar_aircraft.labels.class_names import AIRCRAFT_TYPES, canonical_name
from sar_aircraft.labels.formats import inspect_labels, read_labels
from sar_aircraft.labels.splits import make_splits

FORMATS = [
    builders.voc,
    builders.gaofen,
    builders.yolo,
    builders.roboflow,
    builders.coco,
    builders.dota,
]


def objects_in(root, split="train"):
    return {
        sample.image.stem: [(o.name, tuple(round(v, 6) for v in o.box)) for o in sample.objects]
        for sample in read_labels(root).splits[split]
    }


@pytest.mark.parametrize("build", FORMATS)
def test_every_format_gives_the_same_boxes(build, tmp_path):
    assert objects_in(build(tmp_path / "机场 data")) == OBJECTS


@pytest.mark.parametrize("build", FORMATS)
def test_files_as_windows_saves_them_read_the_same(build, tmp_path):
    for path in list(build(tmp_path).rglob("*")):
        if path.suffix in (".xml", ".txt", ".yaml", ".json"):
            text = (
                path.read_text().replace(" ", " \t") if path.suffix == ".txt" else path.read_text()
            )
            write(path, "\ufeff" + text.replace("\n", "\r\n\r\n"))
            write(path.with_name(f"._{path.name}"), "\0")
    assert objects_in(tmp_path) == OBJECTS


@pytest.mark.parametrize("build", FORMATS)
def test_a_missing_image_is_named(build, tmp_path):
    next(p for p in build(tmp_path).rglob("b.*") if p.suffix not in (".xml", ".txt")).unlink()
    with pytest.raises(UserError, match=r"b\.(xml|txt|jpg).* missing"):
        read_labels(tmp_path)


@pytest.mark.parametrize(
    ("build", "file", "old", "new", "message"),
    [
        (builders.voc, "Annotations/a.xml", "</object>", "", r"a\.xml, line \d: broken XML"),
        (builders.voc, "Annotations/a.xml", ">10<", ">ten<", r"line 3, <xmin>: found 'ten'"),
        (builders.voc, "Annotations/a.xml", ">10<", ">nan<", "expected a number"),
        (builders.voc, "Annotations/a.xml", ">10<", ">70<", "inside out"),
        (builders.voc, "Annotations/a.xml", "A220", "", "no class"),
        (builders.gaofen, "gt/a.xml", "10.000000,", "10,5,", "form x,y"),
        (
            builders.yolo,
            "labels/train/a.txt",
            "0.15",
            "30",
            r"a\.txt, line 1: 30 looks like pixels",
        ),
        (builders.yolo, "labels/train/a.txt", "\n0 ", "\n2 ", "line 2: class 2 is unknown"),
        (builders.yolo, "labels/train/a.txt", " 0.15", "", "found 4 values"),
        (builders.yolo, "labels/train/a.txt", "0.15", "1.4", "outside its 200 x 100 px image"),
        (builders.yolo, "data.yaml", "images/train", "images/gone", "does not exist"),
        (builders.dota, "labelTxt/a.txt", " A220 0", "", r"a\.txt, line 3: found 8 values"),
        (builders.coco, "annotations/instances_train2017.json", "]", "", "broken JSON"),
        (
            builders.coco,
            "annotations/instances_train2017.json",
            '"id": 7',
            '"id": 8',
            "category_id 7",
        ),
        (
            builders.coco,
            "annotations/instances_train2017.json",
            "file_name",
            "x",
            "'file_name' is missing",
        ),
    ],
)
def test_a_broken_label_names_its_place_and_fault(build, file, old, new, message, tmp_path):
    replace_in(build(tmp_path) / file, old, new)
    with pytest.raises(UserError, match=message):
        read_labels(tmp_path)


def test_an_empty_or_absent_folder_is_refused(tmp_path):
    with pytest.raises(UserError, match="no labels found"):
        read_labels(tmp_path)
    with pytest.raises(UserError, match="no such folder"):
        read_labels(tmp_path / "gone")


def test_what_is_left_out_or_assumed_is_said(tmp_path):
    replace_in(builders.voc(tmp_path) / "Annotations/a.xml", ">10<", ">50<")
    builders.write_image(tmp_path / "JPEGImages/d.jpg")
    write(tmp_path / "Annotations/c.xml", "")
    replace_in(tmp_path / "Annotations/b.xml", "A220", "A22O")
    notes = "\n".join(read_labels(tmp_path).shown_notes())
    assert "c.xml: is empty" in notes
    assert "a.xml, line 2: the box (50, 20, 50, 60) has no area" in notes
    assert "a.xml, line 1: states a size of (1, 1); that of the image, (200, 100), is used" in notes
    assert "1 images have no label file" in notes
    assert "b.xml, line 2: the class 'A22O' is unknown" in notes


def test_one_reading_finds_every_problem_and_keeps_the_good_boxes(tmp_path):
    labels = builders.yolo(tmp_path) / "labels/train"
    write(labels / "a.txt", "0 30 40 10 10\n\n1 .5 .5 .1 .1\n7 .5 .5 .1 .1\n")
    write(labels / "b.txt", "0 .5 .5 -.1 .1\n")
    found = inspect_labels(tmp_path)
    assert [(p.place.file.name, p.place.line, p.is_error) for p in found.problems] == [
        ("a.txt", 1, True),
        ("a.txt", 4, True),
        ("b.txt", 1, True),
    ]
    assert [len(sample.objects) for sample in found.samples] == [1, 0, 0]
    with pytest.raises(UserError, match="lists 2 more"):
        read_labels(tmp_path)


def test_a_coco_problem_has_the_line_of_its_record(tmp_path):
    path = builders.coco(tmp_path) / "annotations/instances_train2017.json"
    replace_in(path, '"category_id": 7', '"category_id": 9')
    (problem,) = inspect_labels(tmp_path).problems
    assert '"category_id": 9' in path.read_text().splitlines()[problem.place.line + 1]


@pytest.mark.parametrize("build", FORMATS)
def test_labels_are_read_without_their_images(build, tmp_path):
    for folder in {p.parent for p in build(tmp_path).rglob("[az].*") if p.suffix not in ".xml.txt"}:
        shutil.rmtree(folder)
    labels = inspect_labels(tmp_path)
    assert not any(problem.is_error for problem in labels.problems)
    names = {s.image.stem: [found.name for found in s.objects] for s in labels.splits["train"]}
    assert names == {stem: [name for name, _ in found] for stem, found in OBJECTS.items()}
    with pytest.raises(UserError, match="missing"):
        read_labels(tmp_path)


def test_xml_in_a_declared_encoding_after_a_blank_line(tmp_path):
    path = builders.voc(tmp_path) / "Annotations/b.xml"
    text = "\n<?xml version='1.0' encoding='GBK'?>" + path.read_text().replace("A220", "飞机")
    path.write_bytes(text.encode("gbk"))
    assert objects_in(tmp_path)["b"] == [("飞机", (0, 0, 40, 30))]


def test_xml_never_reads_another_file(tmp_path):
    path = builders.voc(tmp_path / "set") / "Annotations/b.xml"
    entity = (
        f'<!DOCTYPE annotation [<!ENTITY e SYSTEM "{write(tmp_path / "x", "ship").as_uri()}">]>'
    )
    write(path, entity + path.read_text().replace("A220", "&e;"))
    assert "ship" not in inspect_labels(tmp_path / "set").classes_seen()


def test_one_of_several_kinds_of_labels_is_chosen_by_its_folder(tmp_path):
    builders.yolo(tmp_path, "images", "labels", "images")
    rotated = (
        "<robndbox><cx>50</cx><cy>50</cy><w>40</w><h>10</h><angle>1.5707963</angle></robndbox>"
    )
    write(
        tmp_path / "turned/a.xml",
        f"<annotation><object><name>x</name>{rotated}</object></annotation>",
    )
    assert objects_in(tmp_path) == OBJECTS
    assert objects_in(tmp_path / "turned") == {"a": [("x", (45, 30, 55, 70))]}


def test_labelled_images_in_no_list_are_counted_apart(tmp_path):
    write(builders.yolo(tmp_path, listed="list.txt") / "list.txt", "images/train/b.PNG")
    assert objects_in(tmp_path, "unlisted") == {"a": OBJECTS["a"], "c": []}


def test_class_folders_with_splits(tmp_path):
    for name in ("train/A320321/1.png", "train/tank/1.JPG", "test/tank/day 2/1.png"):
        builders.write_image(tmp_path / "unpacked" / name)
    assert {
        split: [found[:2] for sample in samples for found in sample.objects]
        for split, samples in read_labels(tmp_path).splits.items()
    } == {
        "train": [("A320/321", (0, 0, 200, 100)), ("tank", (0, 0, 200, 100))],
        "test": [("tank", (0, 0, 200, 100))],
    }


def test_voc_split_lists_are_followed_and_checked(tmp_path):
    lists = builders.voc(tmp_path) / "ImageSets/Main"
    for name, text in (("trainval", "a\nb"), ("val", "b.jpg"), ("test", "c\n")):
        write(lists / f"{name}.txt", text)
    splits = read_labels(tmp_path).splits
    assert {name: [s.image.stem for s in samples] for name, samples in splits.items()} == {
        "train": ["a"],
        "val": ["b"],
        "test": ["c"],
    }
    write(lists / "test.txt", "a")
    with pytest.raises(UserError, match=r"a\.jpg: is in both the train and the test"):
        make_splits(read_labels(tmp_path), 0)


def test_coco_splits_keep_their_own_ids_and_images(tmp_path):
    builders.coco(builders.coco(tmp_path), "val", ids=(1, 2))
    assert objects_in(tmp_path, "val") == OBJECTS
    assert {s.image.parent.name for s in read_labels(tmp_path).splits["val"]} == {"val2017"}


def test_a_yolo_list_from_another_machine_and_polygons(tmp_path):
    builders.yolo(tmp_path, listed="list.txt")
    write(tmp_path / "list.txt", "D:\\sets\\sar\\images\\train\\b.PNG\n")
    write(tmp_path / "labels/train/b.txt", "1 0.1 0 0.2 0.1 0.1 0.3 0 0.2")
    assert objects_in(tmp_path) == {"b": OBJECTS["b"]}
    assert read_labels(tmp_path).samples[0].objects[0].outline == ((20, 0, 40, 10, 20, 30, 0, 20),)


def test_classes_follow_the_data(tmp_path):
    assert read_labels(builders.yolo(tmp_path / "y")).classes(AIRCRAFT_TYPES) == (
        "Boeing737",
        "A220",
    )
    root = builders.voc(tmp_path / "v")
    assert read_labels(root).classes(AIRCRAFT_TYPES) == AIRCRAFT_TYPES
    replace_in(root / "Annotations/b.xml", "A220", "ship")
    assert read_labels(root).classes(AIRCRAFT_TYPES) == ("A220", "Boeing737", "ship")


def test_spellings_of_a_type_meet():
    names = ["Boeing737-800", " boeing 737", "A320321", "Others", "storage_tank"]
    expected = ["Boeing737", "Boeing737", "A320/321", "other", "storage_tank"]
    assert [canonical_name(name) for name in names] == expected
