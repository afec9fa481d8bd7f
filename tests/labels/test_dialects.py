"""The fields that labelling tools and public sets give a shape in."""

import json

import cv2
import numpy as np
import pytest
from builders import run, write
from label_files import (
    BOX,
    YOLO_LINE,
    bndbox,
    coco_text,
    corner_set,
    lay_out,
    names_by_split,
    only_object,
    voc_text,
)
from PIL import Image, ImageOps

from sar_aircraft.errors import UserError
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.labels.formats.xml import gaofen_document
from sar_aircraft.labels.label_set import LabelledObject

# A ship of 60 x 14 px at (64, 48), turned 30 degrees clockwise.
UNTURNED = (34, 41, 94, 55)
CORNERS = [(41.52, 26.94), (93.48, 56.94), (86.48, 69.06), (34.52, 39.06)]
ENVELOPE = (34.52, 26.94, 93.48, 69.06)


def tags(**values):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())


def labelme(*shapes, **top):
    return json.dumps({"version": "5", "shapes": [{"label": "ship", **s} for s in shapes], **top})


def cvat(shapes, subset="default"):
    return (
        "<annotations><version>1.1</version><meta><job><labels><label><name>ship</name></label>"
        "</labels></job></meta>"
        f'<image name="a.png" subset="{subset}">{shapes}</image></annotations>'
    )


DIOR_CORNERS = {
    f"{axis}_{corner}": value
    for corner, point in zip(
        ("left_top", "right_top", "right_bottom", "left_bottom"), CORNERS, strict=True
    )
    for axis, value in zip("xy", point, strict=True)
}
HRSC_OBJECT = tags(
    Class_ID=100000013, mbox_cx=64, mbox_cy=48, mbox_w=60, mbox_h=14, mbox_ang=0.523599
)
DATUMARO_BOX = {
    "type": "bbox",
    "label_id": 0,
    "bbox": [34, 41, 60, 14],
    "attributes": {"rotation": 30},
}
ROTATED = {
    "CVAT's COCO": (
        "annotations/instances_default.json",
        coco_text(["a.png"], UNTURNED, attributes={"rotation": 30.0}),
    ),
    "CVAT's VOC": (
        "Annotations/a.xml",
        voc_text(
            bndbox(UNTURNED) + tags(attributes=tags(attribute=tags(name="rotation", value=30)))
        ),
    ),
    "CVAT": (
        "annotations.xml",
        cvat('<box label="ship" xtl="34" ytl="41" xbr="94" ybr="55" rotation="30.00"/>'),
    ),
    "Datumaro": (
        "annotations/default.json",
        json.dumps(
            {
                "categories": {"label": {"labels": [{"name": "ship"}]}},
                "items": [{"id": "a", "annotations": [DATUMARO_BOX]}],
            }
        ),
    ),
    "roLabelImg": (
        "Annotations/a.xml",
        voc_text(tags(robndbox=tags(cx=64, cy=48, w=14, h=60, angle=2.094395))),
    ),
    "RSDD-SAR": (
        "Annotations/a.xml",
        voc_text(tags(robndbox=tags(cx=64, cy=48, h=60, w=14, angle=0.523599))),
    ),
    "DIOR-R": ("Annotations/a.xml", voc_text(tags(robndbox=tags(**DIOR_CORNERS), angle=30))),
    "HRSC": (
        "Annotations/a.xml",
        tags(HRSC_Image=tags(HRSC_Objects=tags(HRSC_Object=HRSC_OBJECT))),
    ),
    "X-AnyLabeling": (
        "images/a.json",
        labelme({"shape_type": "rotation", "points": CORNERS, "direction": 0.52}),
    ),
}


@pytest.mark.parametrize("dialect", ROTATED)
def test_a_rotated_box_reads_the_same_in_every_dialect(dialect, tmp_path):
    source = lay_out(tmp_path / "set", "images/a.png", texts=dict([ROTATED[dialect]]))
    # Converted with no side file, as other tools see it, it must not be rotated a second time.
    for form in ("coco", "voc"):
        assert run("data", "convert", source, tmp_path / form, "--to", form) == 0
        (tmp_path / form / "sar-aircraft-kept.json").unlink(missing_ok=True)
    assert run("data", "split", source, tmp_path / "split", "--shares", 1, 0, 0) == 0
    for name in ("set", "coco", "voc", "split"):
        found = only_object(tmp_path / name, rotated=True)
        assert (found.name, corner_set(found)) == ("ship", set(CORNERS))
        assert found.box == pytest.approx(ENVELOPE, abs=0.01)


def test_cvat_shapes_and_subsets(tmp_path):
    shapes = (
        '<polygon label="ship" points="10,20;50,20;30,60"/><points label="ship" points="1,1"/>'
        '<ellipse label="ship" cx="100" cy="50" rx="20" ry="5" rotation="90"/>'
        '<mask label="ship" rle="0, 4" left="3" top="4" width="2" height="2"/>'
    )
    lay_out(
        tmp_path, "images/Validation/a.png", texts={"annotations.xml": cvat(shapes, "Validation")}
    )
    (sample,) = read_labels(tmp_path).splits["val"]
    assert [found.box for found in sample.objects] == [BOX, (95, 30, 105, 70), (3, 4, 5, 6)]
    write(tmp_path / "annotations.xml", "<annotations><version/><track/></annotations>")
    with pytest.raises(UserError, match="CVAT for images"):
        read_labels(tmp_path)


@pytest.mark.parametrize(
    "shapes",
    [
        [{"shape_type": "rectangle", "points": [[50, 60], [10, 20]]}],
        [{"shape_type": "rectangle", "points": [[10, 20], [50, 20], [50, 60], [10, 60]]}],
        [{"points": [[10, 20], [50, 25], [30, 60]]}, {"shape_type": "point", "points": [[1, 1]]}],
        [{"shape_type": "circle", "points": [[30, 40], [42, 56]]}],
        [{"shape_type": "mask", "points": [[10, 20], [49, 59]], "mask": "..."}],
        [
            {"points": [[10, 20], [20, 20], [20, 30]], "group_id": 0},
            {"points": [[40, 50], [50, 50], [50, 60]], "group_id": 0},
        ],
    ],
)
def test_labelme_shapes(shapes, tmp_path):
    lay_out(tmp_path, "a.png", texts={"a.json": labelme(*shapes, imagePath="..\\old\\a.png")})
    assert only_object(tmp_path).box == BOX


def test_a_broken_labelme_file_is_named(tmp_path):
    texts = {"a.json": labelme({"points": [[1, 1]]}), "b.json": labelme()}
    with pytest.raises(UserError, match=r"a\.json, shape 1: these are not the \[x, y\] points"):
        read_labels(lay_out(tmp_path, "a.png", "b.png", texts=texts))


@pytest.mark.parametrize(
    ("keypoints", "settings"),
    [("0.1 0.3 2 0.2 0.5 1", ""), ("0.1 0.3 1", ""), ("0.1 0.3 0.2 0.5", "kpt_shape: [2, 2]")],
)
def test_yolo_keypoints_are_no_polygon(keypoints, settings, tmp_path):
    texts = {
        "labels/a.txt": f"{YOLO_LINE.strip()} {keypoints}",
        "data.yaml": f"names: [ship]\n{settings}",
    }
    found = only_object(lay_out(tmp_path, "images/a.png", texts=texts))
    assert (found.box, found.outline) == (BOX, ())


@pytest.mark.parametrize(
    ("root", "used", "classes"),
    [("boats", 1, ("ship",)), ("ship", 1, ("ship",)), ("boats", 0, ("boats", "ship"))],
)
def test_roboflow_s_root_category_is_no_class_unless_it_has_boxes(root, used, classes, tmp_path):
    categories = [
        {"id": 0, "name": root, "supercategory": "none"},
        {"id": 1, "name": "ship", "supercategory": root},
    ]
    text = coco_text(["a.png"], top={"categories": categories}, category_id=used)
    labels = read_labels(
        lay_out(tmp_path, "train/a.png", texts={"train/_annotations.coco.json": text})
    )
    assert labels.classes() == classes
    assert labels.coco_category_ids["train"]["ship"] == 1


def test_voc_coordinates_stand_as_they_are_written(tmp_path):
    lay_out(tmp_path, "a.png", texts={"a.xml": voc_text(bndbox((1, 1, 199, 99)))})
    assert only_object(tmp_path).box == (1, 1, 199, 99)


STORED_BOX = (8, 16, 40, 24)


def bright_box(picture):
    x, y, width, height = cv2.boundingRect((np.asarray(picture) > 128).astype(np.uint8))
    return x, y, x + width, y + height


def turned_jpeg(path, orientation, size=(96, 64), byte_order=">"):
    """Gives the image as Pillow shows it, which is the reference."""
    picture, exif = Image.new("L", size), Image.Exif()
    picture.paste(255, STORED_BOX)
    exif[0x0112], exif.endian = orientation, byte_order
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, exif=exif)
    with Image.open(path) as saved:
        return ImageOps.exif_transpose(saved)


@pytest.mark.parametrize("size", [(96, 64), (64, 64)])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_labels_drawn_on_a_turned_jpeg_come_to_its_stored_pixels(orientation, size, tmp_path):
    shown = turned_jpeg(tmp_path / "a.jpg", orientation, size)
    x1, y1, x2, y2 = box = bright_box(shown)
    fractions = np.array([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]) / (shown.size * 2)
    for name, text in (
        ("a.xml", voc_text(bndbox(box), size=shown.size)),
        ("a.txt", "0 " + " ".join(map(str, fractions))),
        ("a.txt", f"{x1} {y1} {x2} {y1} {x2} {y2} {x1} {y2} ship 0"),
        ("all.json", coco_text(["a.jpg"], box, shown.size)),
        ("a.json", labelme({"points": [[x1, y1], [x2, y1], [x2, y2]]})),
    ):
        write(tmp_path / name, text)
        (sample,) = read_labels(tmp_path).samples
        assert (sample.objects[0].box, (sample.width, sample.height)) == (STORED_BOX, size)
        (tmp_path / name).unlink()


OUR_INFO = {"info": {"description": "Model-labelled by sar-aircraft"}}
OUR_HEADER = ["<research><provider>sar-aircraft</provider></research>"]


@pytest.mark.parametrize(
    ("orientation", "name", "text"),
    [
        (6, "a.xml", voc_text(bndbox(STORED_BOX), size=(96, 64))),
        (3, "found.json", coco_text(["a.jpg"], STORED_BOX, (96, 64), OUR_INFO)),
        (
            6,
            "a.xml",
            gaofen_document(OUR_HEADER, [(LabelledObject("ship", STORED_BOX), 1)]).decode(),
        ),
    ],
)
def test_labels_in_stored_pixels_are_not_turned(orientation, name, text, tmp_path):
    turned_jpeg(tmp_path / "a.jpg", orientation)
    write(tmp_path / name, text)
    assert only_object(tmp_path).box == STORED_BOX


@pytest.mark.parametrize(
    ("orientation", "byte_order", "flags"), [(6, ">", []), (3, "<", ["--link"])]
)
def test_a_converted_jpeg_fits_its_labels_in_every_tool(orientation, byte_order, flags, tmp_path):
    source = tmp_path / "set/a.jpg"
    shown = turned_jpeg(source, orientation, byte_order=byte_order)
    write(tmp_path / "set/a.xml", voc_text(bndbox(bright_box(shown)), size=shown.size))
    before = source.read_bytes()
    assert run("data", "convert", source.parent, tmp_path / "out", "--to", "yolo", *flags) == 0
    copy = tmp_path / "out/images/train/a.jpg"
    assert only_object(tmp_path / "out").box == STORED_BOX
    assert bright_box(cv2.imread(copy, cv2.IMREAD_GRAYSCALE)) == STORED_BOX  # OpenCV applies EXIF.
    assert source.read_bytes() == before
    assert sum(a != b for a, b in zip(before, copy.read_bytes(), strict=True)) == 1


def test_a_side_file_of_version_1_still_applies_in_a_nested_set(tmp_path):
    turned_jpeg(tmp_path / "set/images/a.jpg", 3)
    write(tmp_path / "set/labelTxt/a.txt", "8 16 40 16 40 24 8 24 ship 0")
    changes = {'["ship", [8.0, 16.0, 40.0, 24.0], []]': [{"crowd": True}]}
    write(
        tmp_path / "set/sar-aircraft-kept.json",
        json.dumps({"version": 1, "images": {"a": {"objects": changes}}}),
    )
    assert only_object(tmp_path)[:3] == ("ship", STORED_BOX, True)
    assert names_by_split(tmp_path) == {"train": ["set/images/a.jpg"]}
