import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import numpy as np
import pytest
import rasterio
from builders import write, write_raster
from PIL import Image
from product_builders import counts, envi, grey, sea, zipped

from sar_aircraft.errors import UserError
from sar_aircraft.imagery import raster as raster_module
from sar_aircraft.imagery import scene as scene_module
from sar_aircraft.imagery.raster import FileRaster
from sar_aircraft.imagery.scene import Scene

PIXELS = counts(sea())


@pytest.fixture
def server(monkeypatch):
    """A loopback server's address, and the list of the requests that it has had."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "2")
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{http.server_port}/a.tif", requests
        http.shutdown()


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("ending", ["", ".msk", ".MSK", ".ovr", ".msk.ovr", ".aux", "tag", "srs"])
def test_no_file_makes_gdal_open_an_address(ending, is_zipped, server, tmp_path):
    address, requests = server
    (folder := tmp_path / "scene").mkdir()
    write_raster(folder / "a.tif", PIXELS)
    content = (
        '<VRTDataset rasterXSize="144" rasterYSize="112"><Metadata>'
        '<MDI key="INTERNAL_MASK_FLAGS_1">2</MDI></Metadata><VRTRasterBand dataType="Byte">'
        f"<SimpleSource><SourceFilename>/vsicurl/{address}</SourceFilename></SimpleSource>"
        "</VRTRasterBand></VRTDataset>"
    )
    entries = {
        "tag": f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{address}</MDI></Metadata>',
        "srs": f"<SRS>{address}</SRS><GeoTransform>5,1,0,5,0,-1</GeoTransform>",
    }
    if ending in entries:
        ending, content = ".aux.xml", f"<PAMDataset>{entries[ending]}</PAMDataset>"
    if ending == ".msk.ovr":
        write_raster(folder / "a.tif.msk", np.full(PIXELS.shape, 255, np.uint8))
    write(folder / f"a.tif{ending}", content)
    with suppress(UserError), Scene(zipped(folder) if is_zipped else folder, 1) as scene:
        scene.raster.georeference()
    assert requests == []


def test_a_mask_file_of_gdals_own_still_masks(tmp_path):
    path = write_raster(tmp_path / "a.tif", np.pad(PIXELS, 20, constant_values=900))
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False), rasterio.open(path, "r+") as file:
        file.write_mask(np.pad(np.ones(PIXELS.shape, bool), 20))
    assert (tmp_path / "a.tif.msk").exists()
    np.testing.assert_array_equal(grey(path), np.pad(grey(PIXELS), 20))


@pytest.mark.parametrize("rows", [112, 50])
def test_a_large_compressed_strip_is_decoded_once_a_pass(rows, tmp_path, monkeypatch):
    expected = grey(PIXELS)
    path = write_raster(tmp_path / "a.tif", PIXELS, compress="deflate", blockysize=rows)
    monkeypatch.setattr(raster_module, "_LARGE_BLOCK_BYTES", 1000)
    monkeypatch.setattr(scene_module, "_STRIP_PIXELS", 500)
    scene = Scene(path, 1)
    scene._whole, scene.raster._held, decoded, decode = None, None, [], FileRaster._decode
    monkeypatch.setattr(FileRaster, "_decode", lambda *a: decoded.append(a[1].height) or decode(*a))
    np.testing.assert_array_equal(np.concatenate(list(scene.strips(144, 112))), expected)
    assert sum(decoded) == 112
    assert decoded[0] == rows


def test_padding_in_a_jpegs_header_is_no_damage_but_a_missing_end_is(tmp_path):
    content = cv2.imencode(".jpg", grey(PIXELS).astype(np.uint8))[1].tobytes()
    (path := tmp_path / "a.jpg").write_bytes(content)
    expected, padded = grey(path), content.replace(b"\xff\xdb", b"\0\0\0\xff\xdb", 1)
    path.write_bytes(padded)
    np.testing.assert_array_equal(grey(path), expected)
    path.write_bytes(content[: len(content) // 2])
    with pytest.raises(UserError, match="cut short"):
        grey(path)


def test_an_envi_file_cut_short_is_refused(tmp_path):
    path = envi(tmp_path / "a.img", PIXELS)
    np.testing.assert_array_equal(grey(path), grey(PIXELS))
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(UserError, match="cut short"):
        grey(path)


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.tif"])
def test_a_valid_file_that_is_not_read_is_unsupported(name, tmp_path):
    path = tmp_path / name
    Image.fromarray(grey(PIXELS).astype(np.uint8)).save(path, "TIFF" if "tif" in name else "GIF")
    # The Compression tag, from none to JBIG.
    tag = b"\x03\x01\x03\x00\x01\x00\x00\x00"
    path.write_bytes(path.read_bytes().replace(tag + b"\x01\x00", tag + b"\x65\x87"))
    with pytest.raises(UserError, match=r"is unsupported\. Convert it"):
        grey(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_world_file_that_gdal_would_pass_over_is_named(encoding, tmp_path):
    cv2.imwrite(path := tmp_path / "a.png", PIXELS)
    (tmp_path / "a.pgw").write_text("1e-4\n0\n0\n-1e-4\n15\n40\n", encoding)
    with pytest.raises(UserError, match=r"a\.pgw: .* byte-order mark"):
        FileRaster(path).georeference()


@pytest.mark.parametrize("has_prj", [True, False])
def test_a_picture_with_a_world_file(has_prj, tmp_path):
    cv2.imwrite(path := tmp_path / "a.png", PIXELS)
    # A world file gives the centre of the first pixel.
    numbers = (10, 0, 0, -10, 500_005, -5) if has_prj else (1e-4, 0, 0, -1e-4, 15.00005, -5e-5)
    write(tmp_path / "a.pgw", "\n".join(map(str, numbers)))
    if has_prj:
        write(tmp_path / "a.prj", rasterio.CRS.from_epsg(32633).to_wkt(version="WKT1_ESRI"))
    with closing(FileRaster(path)) as raster:
        np.testing.assert_allclose(raster.georeference().lonlat(np.zeros(2)), (15, 0), atol=1e-9)
