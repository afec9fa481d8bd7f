import builders
import pytest
from builders import OBJECTS, replace_in, write

from sar_aircraft.datasets.class_names import AIRCRAFT_TYPES, canonical_name
from sar_aircraft.datasets.formats import read_labels
from sar_aircraft.errors import UserError

FORMATS = [builders.voc, builders.gaofen, builders.yolo, builders.roboflow, builders.coco]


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
        (builders.voc, "Annotations/a.xml", "</object>", "", r"a\.xml: broken XML"),
        (builders.voc, "Annotations/a.xml", ">10<", ">ten<", r"object 1, <xmin>: found 'ten'"),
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


def test_what_is_left_out_is_said(tmp_path):
    replace_in(builders.voc(tmp_path) / "Annotations/a.xml", ">10<", ">50<")
    builders.write_image(tmp_path / "JPEGImages/d.jpg")
    write(tmp_path / "Annotations/c.xml", "")
    box, empty, image = read_labels(tmp_path).notes
    assert "c.xml is empty" in empty
    assert "a.xml, object 1" in box
    assert "no area" in box
    assert image.startswith("1 images have no label file")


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
    with pytest.raises(UserError, match="a is in the test list too"):
        read_labels(tmp_path)


def test_coco_splits_keep_their_own_ids_and_images(tmp_path):
    builders.coco(builders.coco(tmp_path), "val", ids=(1, 2))
    assert objects_in(tmp_path, "val") == OBJECTS
    assert {s.image.parent.name for s in read_labels(tmp_path).splits["val"]} == {"val2017"}


def test_a_yolo_list_from_another_machine_and_polygons(tmp_path):
    builders.yolo(tmp_path, listed="list.txt")
    write(tmp_path / "list.txt", "D:\\sets\\sar\\images\\train\\b.PNG\n")
    write(tmp_path / "labels/train/b.txt", "1 0.1 0 0.2 0.1 0.1 0.3 0 0.2")
    assert objects_in(tmp_path) == {"b": OBJECTS["b"]}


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
