"""Radar products as the images of a set, and what a copy of a set keeps of them."""

import numpy as np
import product_builders as build
import pytest
import shapely
from builders import run, write
from label_files import coco_text, lay_out, voc_text
from map_files import write_layer
from product_builders import UTM, grey, sea, tagged, zipped
from rasterio.crs import CRS

from sar_aircraft.imagery.products import find_products
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.labels.ground import SceneMap

BOTH = grey(sea(0) + sea(1) / 2, kind="amplitude")
PRODUCTS = [build.safe, build.gaofen, build.opera, build.snap, build.nisar_gcov]


def only_sample(root):
    (sample,) = read_labels(root).samples
    assert (sample.width, sample.height, len(sample.objects)) == (144, 112, 1)
    assert sample.image.is_file()
    assert np.abs(grey(sample.source) - BOTH).max() <= 1
    return sample


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("make", PRODUCTS)
def test_a_map_labels_all_of_a_product_and_a_copy_keeps_it(make, is_zipped, tmp_path):
    (root := tmp_path / "set").mkdir()
    (product,) = find_products([zipped(make(root)) if is_zipped else make(root)])
    to_map = SceneMap.of(product).georeference.lonlat
    outline = shapely.transform(shapely.box(30, 20, 60, 50), to_map)
    write_layer(root / "labels.gpkg", [outline], "EPSG:4326", name_="plane")
    np.testing.assert_allclose(only_sample(root).boxes, [(30, 20, 60, 50)], atol=0.05)
    flags = ["--link"] if is_zipped else []
    assert run("data", "convert", root, tmp_path / "copy", "--to", "voc", *flags) == 0
    copy = SceneMap.of(only_sample(tmp_path / "copy").scene.source)
    assert copy.footprint.equals(SceneMap.of(product).footprint)


def test_label_files_name_a_product_as_detect_does(tmp_path):
    archive = zipped(build.safe(tmp_path / "coco"))
    write(tmp_path / "coco/labels.json", coco_text([archive.name], size=(144, 112)))
    folder = build.safe(tmp_path / "voc")
    write(folder.with_suffix(".xml"), voc_text())
    assert only_sample(tmp_path / "coco").name == archive.name
    assert only_sample(tmp_path / "voc").name == folder.name


def test_an_image_that_was_made_from_a_product_keeps_its_labels(tmp_path):
    stem = zipped(build.safe(tmp_path)).stem
    (sample,) = read_labels(lay_out(tmp_path, f"{stem}.png", f"{stem}.xml")).samples
    assert sample.scene.source == tmp_path / f"{stem}.png"


def test_polarisations_are_joined_unless_each_is_labelled(tmp_path):
    for name, amplitude in (("a_VV", sea(0)), ("a_VH", sea(1) / 2)):
        tagged(tmp_path / f"images/{name}.tif", [build.counts(amplitude)], **UTM)
    zipped(build.safe(tmp_path / "images"))
    only_sample(lay_out(tmp_path, "labels/a_VV.txt"))
    samples = read_labels(lay_out(tmp_path, "labels/a_VH.txt")).samples
    assert sorted(sample.scene.source.name for sample in samples) == ["a_VH.tif", "a_VV.tif"]
    assert not any(sample.product for sample in samples)


@pytest.mark.parametrize("action", [("convert", "--to", "coco"), ("split",)])
def test_a_copy_keeps_the_files_that_place_an_image(action, tmp_path):
    root = lay_out(tmp_path / "set", "a.png", "a.xml")
    write(root / "a.pgw", "10\n0\n0\n-10\n500005\n4999995\n")
    write(root / "a.prj", CRS.from_epsg(32633).to_wkt())
    rpcs = next(build.gaofen(tmp_path).glob("*.rpc")).read_text()
    for name in ("b.RPB", "c.rpc"):
        write(root / name, rpcs)
        tagged(root / f"{name[0]}.tif", [sea(ord(name[0]))])
        write(root / f"{name[0]}.xml", voc_text())
    assert run("data", action[0], root, tmp_path / "copy", *action[1:]) == 0
    places = {s.image.stem: SceneMap.of(s.image) for s in read_labels(tmp_path / "copy").samples}
    for stem, pixel, expected in (
        ("a", (0, 0), (15, 45.153477)),
        ("b", (72.5, 56.5), (122, 30)),
        ("c", (72.5, 56.5), (122, 30)),
    ):
        found = places[stem].georeference.lonlat(np.array(pixel, float))
        np.testing.assert_allclose(found, expected, atol=1e-6)
