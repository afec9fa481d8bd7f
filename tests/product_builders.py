"""Small radar scenes, and products in the layouts that their makers deliver."""

import shutil
import struct

import cv2
import h5py
import numpy as np
import rasterio
from builders import write, write_raster
from rasterio import Affine

from sar_aircraft.imagery.model_input import GREY
from sar_aircraft.imagery.scene_ref import SceneRef

UTM = {"crs": "EPSG:32633", "transform": Affine(10, 0, 500_000, 0, -10, 5_000_000)}
SHIPS = np.array([(40, 36), (104, 78)])
RADIUS = 6_378_137.0


def sea(seed=0, looks=4):
    """Amplitude of 144 x 112 px, with a ship at each of SHIPS."""
    power = np.ones((112, 144), np.float32)
    for centre, angle in zip(SHIPS.tolist(), (30, 130), strict=True):
        cv2.ellipse(power, centre, (18, 4), angle, 0, 360, 150, -1)
    speckle = np.random.default_rng(seed).gamma(looks, 1 / looks, power.shape)
    return np.sqrt(power * speckle).astype(np.float32) / 10


def decibels(amplitude):
    return 20 * np.log10(amplitude)


def counts(amplitude):
    return np.rint(amplitude * 5000).astype(np.uint16)


def with_phase(amplitude):
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, amplitude.shape)
    return (amplitude * np.exp(1j * phases)).astype(np.complex64)


def grey(source, kind="auto", bands=None):
    return GREY.load(SceneRef.of(source, values=kind, bands=bands)).astype(int)


def tagged(path, bands, names=None, units=None, **profile):
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(write_raster(path, np.stack(bands), **profile), "r+") as file:
        file.descriptions = names or file.descriptions
        if units:
            file.units = units
    return path


def zipped(folder):
    """The folder as a zip of the same name, with the folder removed."""
    archive = shutil.make_archive(folder.with_suffix(""), "zip", folder.parent, folder.name)
    shutil.rmtree(folder)
    return folder.with_name(archive.rpartition("/")[2])


def safe(parent, heights=lambda column: 0, swath="iw"):
    """Sentinel-1 at the equator, looking east at 35 degrees. At sea level, x is 10 x m east."""
    folder = parent / "S1A_IW_GRDH_1SDV_20210401T052623_20210401T052648_026269_032297_ECC8.SAFE"
    points = "".join(
        f"<geolocationGridPoint><line>{row}</line><pixel>{column}</pixel>"
        f"<latitude>{-row * 9.04e-5}</latitude><height>{heights(column)}</height>"
        f"<longitude>{np.degrees(east / RADIUS)}</longitude>"
        "<incidenceAngle>35</incidenceAngle></geolocationGridPoint>"
        for row in (0, 55, 111)
        for column in (0, 48, 96, 143)
        for east in [10 * (column + 0.5) + heights(column) / np.tan(np.radians(35))]
    )
    for number, polarisation in enumerate(("vv", "vh")):
        stem = f"s1a-{swath}-grd-{polarisation}-20210401t052623-026269-032297-00{number + 1}"
        tagged(folder / f"measurement/{stem}.tiff", [counts(sea(number) / (1 + number))])
        write(folder / f"annotation/{stem}.xml", f"<product>{points}</product>")
    write(folder / "manifest.safe", "<XFDU/>")
    write(folder / "preview/icons/logo.png", "")
    cv2.imwrite(folder / "preview/quick-look.png", grey(sea()).astype(np.uint8))
    return folder


def gaofen(parent):
    """Complex, with RPCs that put pixel (72.5, 56.5) at 122 E, 30 N."""
    name = "GF3_KAS_FSI_014480_E122.0_N30.0_20190511_L1A_{}_L10003992720"
    folder = parent / "GF3_delivery"
    terms = {"lineNum": (2, -1), "lineDen": (0, 1), "sampNum": (1, 1), "sampDen": (0, 1)}
    fields = {"line": (56, 56), "samp": (72, 72), "lat": (30, 0.005), "long": (122, 0.0075)}
    text = "".join(
        f"{key}Offset = {offset};\n{key}Scale = {scale};\n"
        for key, (offset, scale) in (fields | {"height": (0, 100)}).items()
    ) + "".join(
        f"{key}Coef = (\n" + ",\n".join(map(str, sign * np.eye(20)[index])) + ");\n"
        for key, (index, sign) in terms.items()
    )
    for number, polarisation in enumerate(("HH", "HV")):
        stem, values = name.format(polarisation), with_phase(sea(number) / (1 + number)) * 5000
        tagged(folder / f"{stem}.tiff", np.rint([values.real, values.imag]).astype(np.int16))
        write(folder / f"{stem}.rpc", f"BEGIN_GROUP = IMAGE\n{text}END_GROUP = IMAGE\nEND;\n")
        for ending in (".jpg", ".thumb.jpg"):
            cv2.imwrite(folder / f"{stem}{ending}", grey(sea()).astype(np.uint8))
    return folder


def opera(parent):
    stem = "OPERA_L2_RTC-S1_T137-292325-IW1_20231215T015923Z_20231215T142624Z_S1A_30_v1.0"
    folder = parent / "opera"
    tagged(folder / f"{stem}_VV.tif", [sea(0) ** 2], **UTM)
    tagged(folder / f"{stem}_VH.tif", [(sea(1) / 2) ** 2], **UTM)
    tagged(folder / f"{stem}_mask.tif", [np.zeros((112, 144), np.uint8)], **UTM)
    cv2.imwrite(folder / f"{stem}_BROWSE.png", grey(sea()).astype(np.uint8))
    h5py.File(folder / f"{stem}.h5", "w").close()
    return folder


def envi(path, band, **profile):
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", "ENVI", *band.shape[::-1], 1, dtype=band.dtype, **profile
    ) as file:
        file.write(band, 1)
    return path


def snap(parent):
    """In radar geometry, with tie points that put pixel (x, y) at (5 + x / 1e4, -y / 1e4)."""
    data = parent / "snap/subset.data"
    envi(data / "Sigma0_VV_db.img", decibels(sea(0)))
    envi(data / "Sigma0_VH.img", (sea(1) / 2) ** 2)
    envi(data / "localIncidenceAngle.img", 30 + 10 * sea(2))
    x, y = np.meshgrid(0.5 + 48 * np.arange(4), 0.5 + 56 * np.arange(3))
    grids = ""
    for name, grid in (("longitude", 5 + x / 1e4), ("latitude", -y / 1e4)):
        envi(data / f"tie_point_grids/{name}.img", grid)
        grids += (
            f"<Tie_Point_Grid_Info><TIE_POINT_GRID_NAME>{name}</TIE_POINT_GRID_NAME>"
            "<OFFSET_X>0.5</OFFSET_X><OFFSET_Y>0.5</OFFSET_Y><STEP_X>48</STEP_X><STEP_Y>56</STEP_Y>"
            "</Tie_Point_Grid_Info>"
        )
    write(data.with_suffix(".dim"), f"<Dimap_Document>{grids}</Dimap_Document>")
    return data.parent


def nisar_gcov(parent):
    (folder := parent / "nisar").mkdir()
    with h5py.File(folder / "NISAR_L2_GCOV.h5", "w") as file:
        grid = file.create_group("science/LSAR/GCOV/grids/frequencyA")
        grid.update(HHHH=sea(0) ** 2, HVHV=(sea(1) / 2) ** 2, HHHV=with_phase(sea(2)))
        grid["xCoordinates"] = 500_005.0 + 10 * np.arange(144)
        grid["yCoordinates"] = 4_999_995.0 - 10 * np.arange(112)
        grid["projection"] = 32633
    cv2.imwrite(folder / "NISAR_L2_GCOV.png", grey(sea()).astype(np.uint8))
    return folder


def nisar_rslc(path, amplitude, range_spacing, line_spacing):
    """Flying north at 700 km over the prime meridian, at the equator for the first line."""
    with h5py.File(path, "w") as file:
        file["science/LSAR/identification/lookDirection"] = b"Right"
        product = file.create_group("science/LSAR/RSLC")
        halves = with_phase(amplitude).view(np.float32).astype(np.float16)
        product["swaths/frequencyA/HH"] = halves.view([("r", "f2"), ("i", "f2")])
        product["swaths/frequencyA/slantRange"] = [900_000.0]
        product["swaths/frequencyA/slantRangeSpacing"] = range_spacing
        product["swaths/zeroDopplerTime"] = [0.0]
        product["swaths/zeroDopplerTimeSpacing"] = line_spacing / 7000
        times = np.arange(-10.0, 11)
        product["metadata/orbit/time"] = times
        product["metadata/orbit/position"] = [(RADIUS + 700_000, 0, 7000 * t) for t in times]
        product["metadata/orbit/velocity"] = [(0, 0, 7000.0)] * len(times)
    return path


def nitf(path, bands, document):
    """A NITF file whose data extension segment holds the XML `document`."""
    segment = f"XML_DATA_CONTENT=01U{' ' * 166}0000{document}"
    count, height, width = bands.shape
    with rasterio.open(
        path, "w", "NITF", width, height, count, dtype=bands.dtype, des=segment
    ) as file:
        file.write(bands)
    return path


def ceos(path, amplitude):
    """ALOS-2's level 1.5. The centre of pixel (x, y) lies at (140 + x / 1e4, 35 - y / 1e4)."""
    height, width = amplitude.shape
    length = 192 + 2 * width
    header = bytearray(struct.pack(">I4BI", 1, 50, 192, 18, 18, 720).ljust(720))
    fields = {180: f"{height:6}{length:6}", 216: "  16   1   2", 232: f"   1{height:8}   0"}
    fields |= {248: f"{width:8}   0   0   0BSQ  1 1 192{2 * width:8}   0", 428: "IU2 "}
    for start, text in fields.items():
        header[start : start + len(text)] = text.encode()
    for row, values in enumerate(counts(amplitude)):
        header += struct.pack(">I4B2I", row + 2, 50, 11, 18, 20, length, row + 1).ljust(132, b"\0")
        lons = (140_000_000 + 50 * step * (width - 1) for step in range(3))
        header += struct.pack(">6i36x", *[35_000_000 - 100 * row] * 3, *lons)
        header += values.astype(">u2").tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header)
    return path


def cosar(path, amplitude):
    """TerraSAR-X's complex format: four lines of annotation, and two numbers before each row."""
    height, width = amplitude.shape
    length = 4 * (width + 2)
    sizes = (length * (height + 4), 1, width, height, 1, length, height + 4)
    content = struct.pack(">7I4sI", *sizes, b"CSAR", 1).ljust(4 * length, b"\x7f")
    for row in np.rint(5000 * with_phase(amplitude).view(np.float32)).astype(">i2"):
        content += struct.pack(">2I", 1, width) + row.tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path
