"""Sets as they are downloaded and unpacked: which files pair up, and in which split."""

import json
import shutil

import pytest
from builders import run, write
from label_files import (
    BOX,
    YOLO_LINE,
    bndbox,
    coco_text,
    lay_out,
    names_by_split,
    only_object,
    voc_text,
)

from sar_aircraft.errors import UserError
from sar_aircraft.labels.formats import inspect_labels, read_labels

CORNERS = "<rotated_bndbox>{}</rotated_bndbox>".format(
    "".join(
        f"<x{n}>{x}</x{n}><y{n}>{y}</y{n}>"
        for n, x, y in ((1, 5, 0), (2, 9, 5), (3, 5, 9), (4, 0, 5))
    )
)


@pytest.mark.parametrize("suffix", [".xml", ".txt"])
@pytest.mark.parametrize(
    ("image", "label"),
    [
        ("图像/a.png", "标注/a"),
        ("AllImages/a.bmp", "Annotations/a"),
        ("raw/2021/day 1/a.png", "boxes/a"),
        ("a.png", "my labels/a"),
        ("images/A.PNG", "labels/a"),
        ("images/a.v2.png", "labels/a.v2"),
        ("images/a.png", "labels/a.png"),
        ("images/a.tif.png", "labels/a.tif"),
    ],
)
def test_a_label_finds_its_image_wherever_it_lies(image, label, suffix, tmp_path):
    assert names_by_split(lay_out(tmp_path, image, label + suffix)) == {"train": [image]}
    assert only_object(tmp_path).box == BOX


def test_of_images_with_one_name_the_label_takes_that_of_its_own_folder(tmp_path):
    paths = [
        f"{kind}/{site}/1{end}" for site in "ab" for kind, end in (("img", ".png"), ("ann", ".xml"))
    ]
    write(lay_out(tmp_path, *paths, "masks/a/1.png") / "ann/b/1.xml", voc_text(name="tank"))
    found = {s.name: s.objects[0].name for s in read_labels(tmp_path).samples}
    assert found == {"img/a/1.png": "ship", "img/b/1.png": "tank"}


@pytest.mark.parametrize(
    "paths",
    [
        ("train/labels/1.xml", "train/images/1.png", "val/labels/2.xml", "train/images/2.png"),
        ("labels/1.xml", "labels/2.xml", "images/1.png", "masks/1.png", "masks/2.png"),
        ("a/gt/1.xml", "a/gt/2.xml", "a/images/1.png", "b/gt/2.xml", "b/images/2.png"),
    ],
)
def test_a_missing_image_is_not_replaced_by_a_namesake(paths, tmp_path):
    with pytest.raises(UserError, match=r"2\.xml: the image 2\.\w+ is missing"):
        read_labels(lay_out(tmp_path, *paths))


def test_what_is_truly_ambiguous_is_refused_with_a_remedy_that_works(tmp_path):
    with pytest.raises(UserError, match=r"fits both .*hh/1\.png and .*vv/1\.png"):
        read_labels(lay_out(tmp_path / "images", "hh/1.png", "vv/1.png", "labels/1.xml"))
    root = lay_out(
        tmp_path / "set", "pics/1.png", "anna/1.xml", texts={"ben/1.xml": voc_text(name="x")}
    )
    with pytest.raises(UserError, match=r"anna/1\.xml and .*ben/1\.xml both label 1\.png"):
        read_labels(root)
    assert only_object(root / "ben").name == "x"


def test_predictions_and_old_copies_do_not_become_truth(tmp_path):
    other = voc_text(bndbox((1, 1, 9, 9)))
    texts = {"runs/detect/labels/1.xml": other, "backup/1.xml": other, "predictions/2.xml": other}
    assert (
        only_object(lay_out(tmp_path, "images/1.png", "labels/1.xml", "new/2.png", texts=texts)).box
        == BOX
    )


def test_splits_may_keep_their_labels_in_different_ways(tmp_path):
    lay_out(tmp_path, "train/images/1.png", "train/labels/1.xml", "test/1.png", "test/1.xml")
    assert names_by_split(tmp_path) == {"train": ["train/images/1.png"], "test": ["test/1.png"]}


def test_dior(tmp_path):
    upright, rotated = (f"Annotations/{kind} Bounding Boxes" for kind in ("Horizontal", "Oriented"))
    images = {
        "train": "JPEGImages-trainval/1.jpg",
        "val": "JPEGImages-trainval/2.jpg",
        "test": "JPEGImages-test/3.jpg",
    }
    for number, (split, image) in enumerate(images.items(), 1):
        texts = {
            f"{rotated}/{number}.xml": voc_text(CORNERS),
            f"ImageSets/Main/{split}.txt": str(number),
        }
        lay_out(tmp_path, image, f"{upright}/{number}.xml", texts=texts)
    for path in (tmp_path, tmp_path / upright, tmp_path / rotated):
        assert names_by_split(path) == {split: [image] for split, image in images.items()}
    assert read_labels(tmp_path).samples[0].objects[0].box == BOX
    assert read_labels(tmp_path, rotated=True).samples[0].objects[0].box == (0, 0, 9, 9)


def test_hrsc_holds_each_image_twice(tmp_path):
    for number, part in enumerate(("Train", "Train", "Test"), 1):
        paths = (
            f"AllImages/{number}.bmp",
            f"Segmentations/{number}.png",
            f"Annotations/{number}.xml",
        )
        lay_out(tmp_path / part, *paths, texts={"sysdata.xml": "<HRSC_DataSet/>"})
        shutil.copytree(tmp_path / part, tmp_path / "FullDataSet", dirs_exist_ok=True)
    first, second, third = "Train/AllImages/1.bmp", "Train/AllImages/2.bmp", "Test/AllImages/3.bmp"
    assert names_by_split(tmp_path) == {"train": [first, second], "test": [third]}
    for name, text in {"train": "1", "val": "2", "trainval": "1\n2", "test": "3"}.items():
        write(tmp_path / f"ImageSets/{name}.txt", text)
    assert names_by_split(tmp_path) == {"train": [first], "val": [second], "test": [third]}


def test_hrsid_has_a_union_and_subsets_beside_its_splits(tmp_path):
    files = {
        "annotations/train2017": "12",
        "annotations/test2017": "34",
        "annotations/train_test2017": "1234",
        "inshore_offshore/inshore": "13",
        "inshore_offshore/inshore_test": "4",
    }
    texts = {f"{name}.json": coco_text(f"{n}.jpg" for n in ns) for name, ns in files.items()}
    labels = read_labels(lay_out(tmp_path, *(f"JPEGImages/{n}.jpg" for n in "1234"), texts=texts))
    found = {
        split: [(s.image.stem, s.coco_id) for s in part] for split, part in labels.splits.items()
    }
    assert found == {"train": [("1", 1), ("2", 2)], "test": [("3", 1), ("4", 2)]}
    (tmp_path / "annotations/train2017.json").unlink()
    assert names_by_split(tmp_path)["train"] == ["JPEGImages/1.jpg", "JPEGImages/2.jpg"]


def test_coco_files_of_one_split_are_joined_unless_they_disagree(tmp_path):
    texts = {f"{task}/annotations/instances_default.json": coco_text(["1.png"]) for task in "ab"}
    images = [f"{task}/images/default/1.png" for task in "ab"]
    assert names_by_split(lay_out(tmp_path, *images, texts=texts)) == {"train": images}
    write(tmp_path / "a/annotations/instances_v2.json", coco_text(["1.png"], (1, 1, 5, 5)))
    with pytest.raises(UserError, match=r"give 1\.png different labels"):
        read_labels(tmp_path)


@pytest.mark.parametrize("parent", ["set/set", "ship_test_v2", "val ships/unzipped/again"])
@pytest.mark.parametrize(
    "texts",
    [
        {
            "Annotations/1.xml": voc_text(),
            "Annotations/2.xml": voc_text(),
            "train.txt": "1",
            "test.txt": "2",
        },
        {
            "gt/1.xml": voc_text(),
            "gt/2.xml": voc_text(),
            "splits/train.txt": "1",
            "splits/test.txt": "2",
        },
        {"labels/1.txt": YOLO_LINE, "labels/2.txt": YOLO_LINE, "test.txt": "./images/2.png"},
        {
            "labels/1.txt": YOLO_LINE,
            "labels/2.txt": YOLO_LINE,
            "a.txt": "images/1.png",
            "b.txt": "images/2.png",
            "data.yaml": "train: a.txt\ntest: b.txt\nnames: [ship]",
        },
        {
            "annotations/all.json": coco_text(["1.png", "2.png"]),
            "annotations/test.json": coco_text(["2.png"]),
        },
    ],
)
def test_the_folders_around_a_set_change_nothing(parent, texts, tmp_path):
    lay_out(tmp_path / parent, "images/1.png", "images/2.png", texts=texts)
    expected = {"train": [f"{parent}/images/1.png"], "test": [f"{parent}/images/2.png"]}
    assert names_by_split(tmp_path) == expected


def test_a_folder_that_is_only_called_test_is_still_the_test_split(tmp_path):
    assert list(names_by_split(lay_out(tmp_path, "test/1.png", "test/1.xml"))) == ["test"]


def test_two_sets_side_by_side_follow_their_own_lists(tmp_path):
    for year, split in (("2007", "test"), ("2012", "train")):
        lay_out(
            tmp_path / year,
            "JPEGImages/1.jpg",
            "Annotations/1.xml",
            texts={f"ImageSets/Main/{split}.txt": "1"},
        )
    assert names_by_split(tmp_path) == {
        "test": ["2007/JPEGImages/1.jpg"],
        "train": ["2012/JPEGImages/1.jpg"],
    }


@pytest.mark.parametrize(
    "label",
    [
        {"Annotations/1.xml": voc_text()},
        {"labels/1.txt": YOLO_LINE},
        {"annotations/train.json": coco_text(["1.png"])},
    ],
)
def test_files_that_are_not_needed_block_nothing(label, tmp_path):
    folder = next(iter(label)).partition("/")[0]
    clutter = {
        f"{folder}/README.txt": "Version 2 of the labels",
        f"{folder}/project.xml": "<project><unclosed></project>",
        f"{folder}/stats.json": '{"images": 1, "annotations": ',
        f"{folder}/test_results.json": '[{"image_id": 1',
        "images/1.xml": "<metadata/>",
        "hyp.yaml": "nc: 80\ndepth: [",
        "test.txt": "remember to run the tests",
        "preview/broken.png": "",
    }
    lay_out(tmp_path, "images/1.png", texts=label | clutter)
    (tmp_path / "notes.yaml").write_bytes("说明".encode("gbk"))
    assert only_object(tmp_path).box == BOX


def test_a_fault_stops_only_an_image_that_a_split_uses(tmp_path):
    texts = {"Annotations/2.xml": "<annotation>", "ImageSets/Main/train.txt": "1"}
    lay_out(
        tmp_path,
        "images/1.png",
        "images/2.png",
        "Annotations/1.xml",
        "Annotations/3.xml",
        texts=texts,
    )
    assert names_by_split(tmp_path) == {"train": ["images/1.png"]}
    assert "2.xml, line 1: broken XML" in read_labels(tmp_path).shown_notes()[0]
    write(tmp_path / "ImageSets/Main/test.txt", "2")
    with pytest.raises(UserError, match="broken XML"):
        read_labels(tmp_path)


def test_a_broken_file_of_a_split_is_not_passed_over(tmp_path):
    lay_out(tmp_path, "1.png", texts={"train.json": coco_text(["1.png"]), "test.json": ""})
    with pytest.raises(UserError, match=r"test\.json.*broken JSON"):
        read_labels(tmp_path)


@pytest.mark.parametrize(
    "texts",
    [
        {
            "train.json": coco_text(["1.png"]),
            "test.json": coco_text(["2.png"], top={"annotations": []}),
        },
        {
            "annotations/instances_train.json": coco_text(["1.png"]),
            "annotations/image_info_test.json": '{"images": [{"id": 1, "file_name": "2.png"}]}',
        },
        {"train/labelTxt/1.txt": "1 1 9 1 9 9 1 9 ship 0"},
        {"train/labels/1.txt": YOLO_LINE},
        {
            "Annotations/1.xml": voc_text(),
            "ImageSets/Main/train.txt": "1",
            "ImageSets/Main/test.txt": "2",
        },
    ],
)
def test_a_test_split_whose_labels_are_withheld(texts, tmp_path, capsys):
    labels = read_labels(lay_out(tmp_path, "train/images/1.png", "test/images/2.png", texts=texts))
    assert labels.withheld == {"test"}
    assert [(s.name, s.coco_id) for s in labels.splits["test"]] == [
        ("test/images/2.png", 1 if labels.format == "coco" else None)
    ]
    assert run("data", "check", tmp_path, "--json") == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary["withheld"] == ["test"]
    assert any("withheld" in problem["message"] for problem in summary["problems"])
    shutil.rmtree(tmp_path / "test")
    assert list(names_by_split(tmp_path)) == ["train"]


def test_withheld_images_never_join_training_as_empty_ones(tmp_path):
    lay_out(tmp_path / "set", "train/1.png", "train/1.xml", "test/2.png")
    assert run("data", "split", tmp_path / "set", tmp_path / "new", "--shares", 1, 0, 0) == 0
    assert names_by_split(tmp_path / "new") == {"train": ["JPEGImages/1.png"]}


def two_yolo_sets(root, settings):
    for name in "AB":
        lay_out(
            root / name,
            *(
                f"{kind}/{split}/{name}{end}"
                for split in ("train", "val")
                for kind, end in (("images", ".png"), ("labels", ".txt"))
            ),
        )
    return write(root / "A/data.yaml", settings).parent


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("train: images/train\nval: ../B/images/val", "AB"),
        ("train: images/train\nvalidation: ../B/images/val", "AB"),
        ("path: ../B\ntrain: images/train\nval: images/val", "BB"),
        ("path: ..\ntrain: B/images/train\nvalid: A/images/val", "BA"),
        ("train: ../images/train\nval: ../images/val", "AA"),
        ("train: ../datasets/old/images/train\nval: ../datasets/old/images/val", "AA"),
    ],
)
def test_an_exact_path_in_a_data_yaml_wins(settings, expected, tmp_path):
    splits = read_labels(two_yolo_sets(tmp_path, f"{settings}\nnames: [ship]")).splits
    found = [(s.image.stem, s.objects[0].box) for name in ("train", "val") for s in splits[name]]
    assert found == [(name, BOX) for name in expected]


def test_a_path_to_an_absent_set_is_not_replaced_by_this_set(tmp_path):
    root = two_yolo_sets(tmp_path, "train: images/train\nval: ../C/images/val\nnames: [ship]")
    with pytest.raises(UserError, match=r"\.\./C/images/val` does not exist"):
        read_labels(root)


def test_nc_alone_numbers_the_classes(tmp_path):
    labels = read_labels(two_yolo_sets(tmp_path, "train: images/val\nnc: 3"))
    assert labels.classes() == ("0", "1", "2")
    assert [sample.name for sample in labels.splits["train"]] == ["images/val/A.png"]


@pytest.mark.parametrize("place", ["{}/labels", "{}/images", "{}"])
def test_each_folder_has_its_own_class_list(place, tmp_path):
    for site, names in {"a": "ship\ntank", "b": "tank\nplane"}.items():
        texts = {f"{place.format(site)}/classes.txt": names}
        lay_out(tmp_path, f"{site}/images/1.png", f"{site}/labels/1.txt", texts=texts)
    labels = read_labels(tmp_path)
    assert [sample.objects[0].name for sample in labels.samples] == ["ship", "tank"]
    assert labels.classes() == ("ship", "tank", "plane")
    with pytest.raises(UserError, match=r"c/labels has no classes\.txt"):
        inspect_labels(lay_out(tmp_path, "c/images/1.png", "c/labels/1.txt"))


def test_a_set_of_labels_alone_does_not_borrow_the_images_beside_it(tmp_path):
    lay_out(tmp_path, "set/train/labels/1.txt", "other/1.png", "holiday images/1.png")
    labels = inspect_labels(tmp_path / "set")
    assert (labels.root, labels.samples[0].has_image) == (tmp_path / "set", False)
