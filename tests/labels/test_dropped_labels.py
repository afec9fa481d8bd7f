"""Labels that other tools write are neither dropped nor invented."""

import json

import pytest
import shapely
from builders import HEIGHT, WIDTH, run, write
from label_files import BOX, coco_text, lay_out
from map_files import boxes_of, on_map, write_scene

from sar_aircraft.errors import UserError
from sar_aircraft.labels.formats import read_labels

MASK = {"iscrowd": 1, "segmentation": {"counts": [0, 9], "size": [HEIGHT, WIDTH]}}
CHIPS = ("tanker/1.png", "tug/2.png")


@pytest.mark.parametrize(
    ("fields", "has_a_box_too", "is_crowd"),
    [
        (MASK | {"attributes": {"occluded": False}}, True, False),
        (MASK, False, False),
        (MASK, True, True),
        (MASK | {"attributes": {"is_crowd": True}}, False, True),
    ],
)
def test_a_mask_is_an_object_unless_it_is_cocos_own_crowd(
    fields, has_a_box_too, is_crowd, tmp_path
):
    document = json.loads(coco_text(["a.png"], **fields))
    if has_a_box_too:
        document["annotations"].append({"image_id": 1, "category_id": 1, "bbox": [1, 1, 5, 5]})
    labels = read_labels(lay_out(tmp_path, "a.png", texts={"labels.json": json.dumps(document)}))
    assert labels.samples[0].objects[0].crowd == is_crowd
    assert ("marked as crowds" in str(labels.shown_notes())) == is_crowd


def test_ground_to_ignore_is_no_class_and_survives_conversion(tmp_path):
    boxes = {"ship": BOX, "__ignore__": (40, 20, 90, 60), "_background_": (0, 0, 9, 9)}
    shapes = [
        {"label": name, "shape_type": "rectangle", "points": [box[:2], box[2:]]}
        for name, box in boxes.items()
    ]
    root = lay_out(tmp_path / "set", "a.png", texts={"a.json": json.dumps({"shapes": shapes})})
    assert run("data", "convert", root, tmp_path / "copy", "--to", "yolo") == 0
    for labels in map(read_labels, (root, tmp_path / "copy")):
        (sample,) = labels.samples
        assert (labels.classes(), boxes_of(sample)) == (("ship",), [BOX])
        ignored = shapely.box(0, 0, WIDTH, HEIGHT) - sample.source.window.area
        assert ignored.equals(shapely.box(50, 20, 90, 60))


@pytest.mark.parametrize(
    ("images", "name", "text"),
    [
        (["training/image_2/1.png"], "training/label_2/1.txt", "Car 0.0 0 -1.5 10 20 50 60"),
        (["kitti/1.png"], "kitti/1.txt", "Car 0.0 0 -1.5 10 20 50 60"),
        (["train/a/VV.png", "train/b/VV.png"], "train.csv", "scene_id,top,left\na,1,2\nb,3,4"),
        (["train_v2/1.png"], "ships.csv", "ImageId,EncodedPixels\n1.png,5 2"),
        (["ships/a1.png"], "train.txt", "ships/a1.png 10,20,50,60,0"),
        (["ships/1.png"], "export.json", '[{"value": {"rectanglelabels": ["ship"]}}]'),
    ],
)
def test_labels_that_are_not_read_do_not_pass_as_class_folders(images, name, text, tmp_path):
    with pytest.raises(UserError, match="looks like labels, but was not read"):
        read_labels(lay_out(tmp_path, *images, texts={name: text}))


def test_masks_are_no_class(tmp_path):
    with pytest.raises(UserError, match="masks: looks like labels"):
        read_labels(lay_out(tmp_path, "images/1.png", "masks/1.png"))


def test_class_folders_may_have_tables_about_their_chips(tmp_path):
    texts = {
        "groups.csv": "file,group\ntanker/1.png,1\n",
        "origin.csv": "file,xmin,ymin\ntanker/1.png,5,5\ntug/2.png,9,9\n",
        "README.txt": "Sizes: 10 20 30 40 px",
    }
    assert read_labels(lay_out(tmp_path, *CHIPS, texts=texts)).classes() == ("tanker", "tug")


def test_the_keys_of_a_json_file_may_come_in_any_order(tmp_path):
    write_scene(tmp_path / "map/a.tif")
    geometry = shapely.geometry.mapping(on_map([BOX], "EPSG:4326")[0])
    properties = {"class": "ship", "note": "long " * 1000}
    features = [{"type": "Feature", "geometry": geometry, "properties": properties}]
    document = {"type": "FeatureCollection", "features": features}
    write(tmp_path / "map/ships.json", json.dumps(document, sort_keys=True))
    box = {"type": "bbox", "label_id": 0, "bbox": [10, 20, 40, 40], "attributes": properties}
    document = {
        "items": [{"id": "a", "annotations": [box]}],
        "categories": {"label": {"labels": [{"name": "ship"}]}},
    }
    lay_out(tmp_path / "datumaro", "a.png", texts={"default.json": json.dumps(document)})
    for name in ("map", "datumaro"):
        assert boxes_of(read_labels(tmp_path / name).samples[0]) == [BOX]
