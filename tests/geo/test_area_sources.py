"""Areas as people give them: across 180 degrees, zipped, and as points with a radius."""

import json
import zipfile

import numpy as np
import pytest
import shapely
from builders import write
from map_builders import UTM, on_map, picture_of, rectangle_detector, write_areas, write_scene
from pyproj import Geod
from rasterio import Affine

from sar_aircraft.errors import UserError
from sar_aircraft.geo.areas import SearchArea

BOXES = [(40, 40, 80, 50), (190, 90, 220, 130), (400, 300, 420, 330), (500, 50, 530, 70)]
POINT = "<kml><Placemark><name>rig</name>{}<Point><coordinates>"
POINT += "4.1, 60.5, 0</coordinates></Point></Placemark></kml>"


def polygon_of(source):
    (polygon,) = SearchArea.read(source).polygons
    return polygon


def test_a_polygon_across_180_degrees_is_the_small_one(tmp_path):
    grid = Affine(1e-4, 0, 179.97, 0, -1e-4, -17)
    scene = write_scene(tmp_path / "a.tif", picture_of(BOXES), grid, "EPSG:4326")
    strait = shapely.Polygon([(179.98, -18), (-179.985, -18), (-179.985, -16), (179.98, -16)])
    for option, expected in (("aoi", {190, 400}), ("exclude", {40, 500})):
        found = rectangle_detector().detect(scene, **{option: strait})
        assert {round(row["x1"]) for row in found} == expected


def test_edges_go_the_short_way_unless_they_are_the_rim_of_the_map():
    hole = [(-179, 1), (179, 1), (179, 2), (-179, 2)]
    ring = [(170, 0), (-170, 0), (-170, 10), (170, 10)]
    assert polygon_of(shapely.Polygon(ring, [hole])).area == pytest.approx(198)
    assert polygon_of(shapely.box(-180, -60, 180, 60)).area == 360 * 120
    around_the_pole = shapely.Polygon([(lon, 80) for lon in range(-160, 180, 40)])
    assert polygon_of(around_the_pole).area == pytest.approx(3600)
    with pytest.raises(UserError, match="either way round"):
        polygon_of(shapely.box(-120, 0, 120, 10))


@pytest.mark.parametrize(("inner", "name"), [("doc.kml", "a.kmz"), ("port.shp", "a.zip")])
def test_a_zipped_file_gives_its_areas(inner, name, tmp_path):
    (folder := tmp_path / "files").mkdir()
    crs = UTM if name == "a.zip" else "EPSG:4326"
    write_areas(folder / inner, {"berth": BOXES[0]}, crs)
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        for file in folder.iterdir():
            archive.write(file, f"files/{file.name}")
            archive.writestr(f"__MACOSX/files/._{file.name}", "")
    area = SearchArea.read(tmp_path / name)
    assert area.names == ("berth",)
    assert shapely.hausdorff_distance(area.polygons[0], on_map(BOXES[0])) < 1e-8


def test_a_point_with_a_radius_is_a_circle_on_the_ground(tmp_path):
    point = {"type": "Point", "coordinates": [4.1, 60.5]}
    feature = {"type": "Feature", "geometry": point, "properties": {"Radius_km": 1.852}}
    data = '<ExtendedData><Data name="radius"><value>1852</value></Data></ExtendedData>'
    for source in (
        "4.1,60.5,1nm",
        write(tmp_path / "a.geojson", json.dumps(feature)),
        write(tmp_path / "a.kml", POINT.format(data)),
        f"{write(tmp_path / 'b@2.kml', POINT.format(''))}@1.852km",
    ):
        lons, lats = shapely.get_coordinates(polygon_of(source)).T
        metres = Geod(ellps="WGS84").inv(lons, lats, *np.tile([[4.1], [60.5]], len(lons)))[2]
        np.testing.assert_allclose(metres, 1852, atol=0.01)
    assert polygon_of("180,0,10km").area == pytest.approx(polygon_of("0,0,10km").area, rel=1e-4)


@pytest.mark.parametrize("source", ["4.1,60.5", "60.5,104.1,5km", "4,60,5miles", "4,60,0"])
def test_a_circle_that_is_mistyped_is_refused(source):
    with pytest.raises(UserError, match="expected"):
        SearchArea.read(source)


def test_an_exclusion_that_touches_no_scene_is_named(tmp_path):
    scene = write_scene(tmp_path / "a.tif", picture_of(BOXES))
    near = write_areas(tmp_path / "near.geojson", {"a": BOXES[0], "b": (900, 0, 990, 90)})
    far = write_areas(tmp_path / "far.geojson", {"a": (700, 0, 800, 90)})
    area = SearchArea.read(exclude=[near, far])
    (message,) = area.idle_exclusions(
        rectangle_detector().detect(scene, aoi=area).footprints.values()
    )
    assert message.startswith(f"{far}: touches none")
    assert SearchArea.read(near).idle_exclusions([]) == []
