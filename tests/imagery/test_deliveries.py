"""One acquisition is one scene, whatever else its maker delivers with it."""

import numpy as np
import product_builders as build
import pytest
import rasterio
import rioxarray
from builders import write
from PIL import Image
from product_builders import counts, grey, sea, tagged, zipped
from rasterio.control import GroundControlPoint

from sar_aircraft.errors import UserError
from sar_aircraft.imagery.products import find_products, open_raster
from sar_aircraft.imagery.sources import is_video

BOTH = grey(sea(0) + sea(1) / 2, kind="amplitude")
CAPELLA = "CAPELLA_C09_SM_{}_HH_20230528080239_20230528080244"
UMBRA = "2023-04-12-13-00-32_UMBRA-04_"
ICEYE = "ICEYE_X7_{}_SM_36535_20201020T175609"
ALOS = "ALOS2012345678-200101-FBDR1.5GUA"
S1 = "s1a-iw-grd-{}-20210401t052623-20210401t052648-026269-032297-00{}.tiff"


def place(source, pixel):
    raster = open_raster(source)
    found = raster.georeference().lonlat(np.array(pixel, float))
    raster.close()
    return found


def touched(folder, names):
    for name in names:
        write(folder / name, "")
    return folder


@pytest.mark.parametrize(
    ("images", "others"),
    [
        (
            [CAPELLA.format("GEO") + ".tif"],
            [CAPELLA.format("GEO") + end for end in ("_preview.tif", "_thumb.png", ".json")]
            + [CAPELLA.format("SLC") + ".tif", CAPELLA.format("CPHD") + ".cphd"],
        ),
        (
            [UMBRA + "GEC.tif"],
            [UMBRA + end for end in ("CSI.tif", "SICD.nitf", "SIDD.nitf", "CSI-SIDD.nitf")]
            + [UMBRA + "CPHD.cphd", UMBRA + "METADATA.json"],
        ),
        ([UMBRA + "SIDD_MM.nitf"], [UMBRA + "SICD_MM.nitf", UMBRA + "CSI_MM.tif"]),
        (
            [ICEYE.format("GRD") + ".tif"],
            [ICEYE.format("SLC") + ".h5", ICEYE.format("QUICKLOOK") + ".png"],
        ),
        (["imagery_HH.tif", "imagery_HV.tif"], ["BrowseImage.tif", "product.xml", "schemas/a.xsd"]),
        (
            [f"IMG-HH-{ALOS}", f"IMG-HV-{ALOS}"],
            [f"BRS-HH-{ALOS}.jpg", f"LED-{ALOS}", "summary.txt"],
        ),
        ([S1.format("vv", 1), S1.format("vh", 2)], []),
        (["CSKS2_GEC_B.MBI.tif"], ["CSKS2_GEC_B.QLK.tif"]),
        (["port.tif"], ["port_thumbnail.jpg", "quicklook.png"]),
    ],
)
def test_the_best_form_of_an_acquisition_is_its_only_scene(images, others, tmp_path):
    touched(tmp_path, images + others)
    for inputs in ([tmp_path], sorted(tmp_path.iterdir())):
        (product,) = find_products(inputs)
        assert [image.name for image in product.images] == images


def test_other_acquisitions_and_pictures_stay_scenes(tmp_path):
    names = [UMBRA + "GEC.tif", UMBRA.replace("-12-", "-13-") + "SICD.nitf", "a1_preview.png"]
    names += ["a10.tif", "one/site_GEC.tif", "two/site_SICD.nitf"]
    found = find_products([touched(tmp_path, names)])
    assert {product.path for product in found} == {tmp_path / name for name in names}


def test_forms_in_folders_of_their_own_count_once(tmp_path, caplog):
    names = [f"{CAPELLA}/{CAPELLA}.tif".format(kind, kind) for kind in ("GEC", "GEO")]
    (product,) = find_products([touched(tmp_path, names)])
    assert product.path == tmp_path / names[1]
    assert "GEC_HH_20230528080239_20230528080244.tif: is the same acquisition" in caplog.text


def test_no_answer_comes_from_a_preview(tmp_path):
    preview = tagged(tmp_path / "alone" / (CAPELLA.format("GEO") + "_preview.tif"), [sea()])
    quick_look = build.safe(tmp_path) / "preview/quick-look.png"
    for given in (preview, preview.parent, quick_look, quick_look.parent):
        (product,) = find_products([given])
        with pytest.raises(UserError, match="is a preview"):
            open_raster(product)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([f"IMG-HH-{ALOS[:-6]}1.1__A", f"BRS-HH-{ALOS[:-6]}1.1__A.jpg"], "CEOS product of level"),
        ([f"IMG-HH-{ALOS}", f"BRS-HH-{ALOS}.jpg"], "not a readable CEOS"),
        ([f"IMAGEDATA/IMAGE_HH_SRA_scan_00{n}.cos" for n in (1, 2)], "several beams"),
        (["ASA_IMP_1PNESA.N1", "ASA_IMP_1PNESA_ql.jpg"], "Envisat"),
        (["COMMON_PREVIEW/QL.tif", "TSX1/IMAGEDATA/IMAGE_HH.cos"], "TanDEM-X"),
        ([UMBRA + "CPHD.cphd"], "phase history"),
    ],
)
def test_what_is_not_read_is_refused_by_name(names, message, tmp_path):
    with pytest.raises(UserError, match=message):
        open_raster(touched(tmp_path, names))


def alos(parent):
    for number, polarisation in enumerate(("HH", "HV")):
        build.ceos(parent / f"alos/IMG-{polarisation}-{ALOS}", sea(number) / (1 + number))
    return touched(parent / "alos", [f"BRS-HH-{ALOS}.jpg"])


def terrasar(parent):
    for number, polarisation in enumerate(("HH", "HV")):
        name = f"TSX1/IMAGEDATA/IMAGE_{polarisation}_SRA_strip_005.cos"
        build.cosar(parent / name, sea(number) / (1 + number))
    points = "".join(
        f"<gridPoint><lat>{35 - y / 1e4}</lat><lon>{140 + x / 1e4}</lon>"
        f"<row>{y + 1}</row><col>{x + 1}</col></gridPoint>"
        for x in (0, 143)
        for y in (0, 111)
    )
    write(parent / "TSX1/ANNOTATION/GEOREF.xml", f"<geoReference>{points}</geoReference>")
    return touched(parent / "TSX1", ["PREVIEW/BROWSE.tif", "AUXRASTER/GIM.tif"])


def rcm(parent):
    for number, polarisation in enumerate(("CH", "CV", "XC")):
        tagged(parent / f"a/imagery/1_{polarisation}.tif", [counts(sea(number) / (1 + number))])
    points = "".join(
        f"<imageTiePoint><imageCoordinate><line>{y}</line><pixel>{x}</pixel></imageCoordinate>"
        f"<geodeticCoordinate><latitude>{35 - y / 1e4}</latitude>"
        f"<longitude>{140 + x / 1e4}</longitude></geodeticCoordinate></imageTiePoint>"
        for x in (0, 143)
        for y in (0, 111)
    )
    write(parent / "a/metadata/product.xml", f'<product xmlns="rcm">{points}</product>')
    return touched(parent / "a", ["manifest.safe", "preview/productOverview.png"])


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("make", [alos, terrasar, rcm])
def test_both_polarisations_are_read_and_placed(make, is_zipped, tmp_path):
    given = zipped(make(tmp_path)) if is_zipped else make(tmp_path)
    (product,) = find_products([tmp_path])
    assert np.abs(grey(product) - BOTH).max() <= 1
    np.testing.assert_allclose(place(given, (100.5, 50.5)), (140.01, 34.995), atol=1e-6)


def test_a_ceos_header_on_which_gdal_would_hang_is_refused(tmp_path):
    with pytest.raises(UserError, match="under five lines"):
        open_raster(build.ceos(tmp_path / f"IMG-HH-{ALOS}", sea()[:3]))


def test_a_cosar_file_cut_short_is_refused(tmp_path):
    path = build.cosar(tmp_path / "a.cos", sea())
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UserError, match="cut short"):
        open_raster(path)


@pytest.mark.parametrize("big_tiff", [False, True])
def test_snaps_geotiff_names_its_bands(big_tiff, tmp_path):
    entry = (
        "<Spectral_Band_Info><BAND_NAME>{}</BAND_NAME><PHYSICAL_UNIT>intensity</PHYSICAL_UNIT>"
        "<VIRTUAL_BAND>{}</VIRTUAL_BAND></Spectral_Band_Info>"
    )
    bands = entry.format("ratio", "true") + entry.format("Sigma0_VV", "false")
    header = f'<?xml version="1.0" encoding="ISO-8859-1"?><Dimap_Document>{bands}</Dimap_Document>'
    path = tmp_path / "a.tif"
    Image.fromarray(sea() ** 2).save(path, tiffinfo={65000: header}, big_tiff=big_tiff)
    assert np.abs(grey(path, bands="VV") - grey(sea(), kind="amplitude")).max() <= 1


@pytest.mark.parametrize("scale", [1, 0.25])
def test_sentinel_1s_control_points_are_at_the_centres_of_pixels(scale, tmp_path):
    last_x, last_y = 144 / scale - 1, 112 / scale - 1
    points = [
        GroundControlPoint(y * scale, x * scale, x / 1e4, -y / 1e4, 0)
        for x in (0, 70, last_x)
        for y in (0, last_y)
    ]
    path = tagged(tmp_path / "a.tif", [counts(sea())], gcps=points, crs="EPSG:4326")
    with rasterio.open(path, "r+") as file:
        file.update_tags(TIFFTAG_IMAGEDESCRIPTION="Sentinel-1A IW GRD HR L1")
    pixel = np.array([100.5, 50.5]) * scale
    np.testing.assert_allclose(place(path, pixel), (0.01, -0.005), atol=1e-7)
    if scale == 1:
        array = rioxarray.open_rasterio(path).assign_coords(x=np.arange(144) + 0.5)
        part = array.assign_coords(y=np.arange(112) + 0.5)[:, :, 10:]
        np.testing.assert_allclose(place(part, pixel - (10, 0)), (0.01, -0.005), atol=1e-7)


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("https://me:secret@127.0.0.1:9/a.TIF?token=secret", "Download it"),
        ("s3://bucket/S1A_IW_GRDH", "Download it"),
        ("/vsicurl/http://127.0.0.1:9/a", "Download it"),
        ("http://127.0.0.1:9/item.json", "STAC item"),
        ("http://127.0.0.1:9/v1/collections/grd/items/S1A_IW", "STAC item"),
    ],
)
def test_the_address_of_a_scene_is_explained(address, message):
    for use in (is_video, open_raster):
        with pytest.raises(UserError, match=message) as caught:
            use(address)
        assert "secret" not in str(caught.value)


def test_a_metadata_file_is_explained(tmp_path):
    write(tmp_path / "item.json", '{"type": "Feature", "stac_version": "1.0.0"}')
    write(tmp_path / "product.xml", "<product/>")
    for name, message in (("item.json", "is STAC metadata"), ("product.xml", "product's folder")):
        with pytest.raises(UserError, match=message):
            open_raster(tmp_path / name)
