from contextlib import closing

import numpy as np
import pytest
from builders import write_raster
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC

from sar_aircraft.errors import UserError
from sar_aircraft.imagery.raster import FileRaster


def georeference(tmp_path, **profile):
    path = write_raster(tmp_path / "scene.tif", np.ones((100, 200), np.uint8), **profile)
    with closing(FileRaster(path)) as raster:
        return raster.georeference()


def test_utm_by_its_definition(tmp_path):
    # Zone 31's central meridian, 3 degrees east, meets the equator at easting 500,000.
    found = georeference(tmp_path, crs="EPSG:32631", transform=Affine(2, 0, 499_900, 0, -5, 100))
    np.testing.assert_allclose(found.lonlat(np.array([50, 20])), (3, 0), atol=1e-9)
    assert found.resolution(200, 100) == pytest.approx((2, 5), rel=0.01)


@pytest.mark.parametrize("west", [10.0, 179.9])
def test_control_points_also_across_the_antimeridian(west, tmp_path):
    def place(x, y):
        return (west + x / 1000 + y / 5000 + 180) % 360 - 180, 50 - y / 1000

    points = [GroundControlPoint(y, x, *place(x, y)) for x in (0, 90, 200) for y in (0, 40, 100)]
    found = georeference(tmp_path, gcps=points, crs="EPSG:4326")
    pixels = [(20, 70), (170, 10)]
    np.testing.assert_allclose(
        found.lonlat(np.array(pixels)), [place(*p) for p in pixels], atol=1e-7
    )


def test_rational_polynomials(tmp_path):
    one, lon, lat = np.eye(20)[:3].tolist()
    rpcs = RPC(
        height_off=300, height_scale=500, lat_off=40, lat_scale=0.01, long_off=116, long_scale=0.02,
        line_off=50, line_scale=50, line_num_coeff=[-v for v in lat], line_den_coeff=one,
        samp_off=100, samp_scale=100, samp_num_coeff=lon, samp_den_coeff=one,
    )  # fmt: skip
    # RPCs count from the centre of the first pixel.
    place = georeference(tmp_path, rpcs=rpcs).lonlat(np.array([150.5, 25.5]))
    np.testing.assert_allclose(place, (116.01, 40.005), atol=1e-6)


def test_a_plain_picture_has_none(tmp_path):
    assert georeference(tmp_path) is None


def test_control_points_may_repeat_but_not_disagree(tmp_path):
    points = [
        GroundControlPoint(y, x, 10 + x / 1000, 50 - y / 1000)
        for x in (0, 90, 200)
        for y in (0, 99)
    ]
    found = georeference(tmp_path, gcps=points * 2, crs="EPSG:4326")
    np.testing.assert_allclose(found.lonlat(np.array([20, 70])), (10.02, 49.93), atol=1e-7)
    with pytest.raises(UserError, match=r"scene\.tif: .* disagree about pixel \(90, 0\)"):
        georeference(tmp_path, gcps=[*points, GroundControlPoint(0, 90, 11, 50)], crs="EPSG:4326")
    with pytest.raises(UserError, match="lie on one line"):
        georeference(tmp_path, gcps=points[::2], crs="EPSG:4326")
