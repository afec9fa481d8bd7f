from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
import rasterio
import rioxarray
from builders import write
from map_builders import picture_of, rectangle_detector, write_scene
from product_builders import gaofen, opera, safe, snap, zipped

from sar_aircraft.errors import UserError
from sar_aircraft.imagery.acquisition import passes_of, time_in_name, time_text


def time_of(source, **options):
    return time_text(rectangle_detector().detect(source, **options).time)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("s1a-iw-grd-vv-20210401t052623-20210401t052648-026269.tiff", "2021-04-01T05:26:23Z"),
        ("CAPELLA_C02_SP_GEO_HH_20210401052623_20210401052626.tif", "2021-04-01T05:26:23Z"),
        ("2023-04-01-05-26-23_UMBRA-04_GEC.tif", "2023-04-01T05:26:23Z"),
        ("RCM1_OK1_PK2_1_16M4_20210401_052623_HH_GRD", "2021-04-01T05:26:23Z"),
        ("Sigma0_VV_mst_01Apr2021.img", "2021-04-01T00:00:00Z"),
        ("port 2024_05_13_2.tif", "2024-05-13T00:00:00Z"),
        ("20231345_then_20240229.tif", "2024-02-29T00:00:00Z"),
        ("downloads-2024-05-01/port.tif", None),
        ("P0001_2000_2800_1201_2001.png", None),
        ("L12019051120.tif", None),
    ],
)
def test_names_give_their_first_date(name, expected):
    assert time_text(time_in_name(name)) == expected


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (safe, "2021-04-01T05:26:23Z"),
        (lambda folder: zipped(safe(folder)), "2021-04-01T05:26:23Z"),
        (gaofen, "2019-05-11T00:00:00Z"),
        (opera, "2023-12-15T01:59:23Z"),
    ],
)
def test_products_give_their_time_under_any_name(make, expected, tmp_path):
    product = make(tmp_path)
    assert time_of(product.rename(tmp_path / f"port{product.suffix}")) == expected


def test_metadata_comes_before_the_name(tmp_path):
    header = snap(tmp_path) / "subset.dim"
    stated = (
        "<PRODUCT_SCENE_RASTER_START_TIME>01-APR-2021 05:26:23.5</PRODUCT_SCENE_RASTER_START_TIME>"
    )
    write(header, header.read_text().replace("<Tie", f"{stated}<Tie", 1))
    assert time_of(header.parent.rename(tmp_path / "20240101")) == "2021-04-01T05:26:23Z"


@pytest.mark.parametrize(
    ("name", "tags", "expected"),
    [
        (
            "a_20240101.tif",
            {"ACQUISITION_START_TIME": "2021-04-01T07:26:23+02:00"},
            "2021-04-01T05",
        ),
        ("a.tif", {"TIFFTAG_IMAGEDESCRIPTION": '{"start_timestamp": "2021-04-01T05:26Z"}'}, "2021"),
        ("a_20240101.tif", {"PROCESSING_START_TIME": "2025-01-01"}, "2024-01-01"),
        ("a_20240101.tif", {"TIFFTAG_DATETIME": "2025:02:03 04:05:06"}, "2024-01-01"),
        ("a.tif", {"TIFFTAG_DATETIME": "2025:02:03 04:05:06"}, "2025-02-03T04:05:06"),
    ],
)
def test_tags_of_the_acquisition_count_and_those_of_processing_do_not(
    name, tags, expected, tmp_path
):
    with rasterio.open(path := write_scene(tmp_path / name, picture_of([])), "r+") as file:
        file.update_tags(**tags)
    assert time_of(path).startswith(expected)


def test_a_given_time_wins_and_a_data_array_has_its_own(tmp_path):
    path = write_scene(tmp_path / "a_20240101.tif", picture_of([]))
    assert time_of(path, time="2020-06-01T12:00-03:00") == "2020-06-01T15:00:00Z"
    array = rioxarray.open_rasterio(path).assign_coords(time=np.datetime64("2022-03-04T05:06:07"))
    assert time_of(array) == "2022-03-04T05:06:07Z"
    with pytest.raises(UserError, match="not in ISO 8601"):
        time_of(path, time="01/02/2024")


def test_frames_seconds_apart_are_one_pass_and_the_next_orbit_is_another():
    start = datetime(2024, 5, 1, 23, 59, 50, tzinfo=UTC)
    times = [start + timedelta(seconds=seconds) for seconds in (5900, 0, 25, 50)]
    assert passes_of([*times, None]) == [1, 0, 0, 0, -1]
