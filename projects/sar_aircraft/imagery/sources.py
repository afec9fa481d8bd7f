"""Tell videos and streams from images, and say why an address or a metadata file is no scene."""

import json
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath

from sar_aircraft.errors import UserError

METADATA_NAME = re.compile(
    r".*\.(json|geojson|xml|txt|kml|kmz|pdf|xsd|md)|(VOL|LED|TRL)-.*", re.IGNORECASE
)
_VIDEO = "3gp 264 avi flv h264 h265 hevc m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts webm wmv"
_SCENE = "bmp cos dim h5 hdf5 img jp2 jpeg jpg nc nitf ntf png safe tif tiff vrt webp zarr zip"
_CLOUD_STORAGE = re.compile(r"(s3|gs|az|abfss?|wasbs?|(zip|tar)\+\w+)://|/vsi\w+[/?]")
_STAC_PATH = re.compile(r".*\.(geo)?json|(.*/)?collections/.*", re.IGNORECASE)


def is_address(source: str | Path) -> bool:
    return isinstance(source, str) and bool(re.match(r"[a-z]+://", source, re.IGNORECASE))


def public_name(address: str) -> str:
    """An address without its password and its query, which often holds a token."""
    scheme, separator, rest = address.partition("://")
    return re.split("[?#;]", scheme + separator + rest.rpartition("@")[2])[0]


def is_video(source: str | Path) -> bool:
    """By name alone. The address of a scene is refused here, as it is no input of either kind."""
    require_no_remote_scene(source)
    path = Path(source)
    return is_address(source) or (path.suffix[1:].lower() in _VIDEO.split() and not path.is_dir())


def require_no_remote_scene(source: str | Path) -> None:
    text = str(source)
    if not (is_address(source) or _CLOUD_STORAGE.match(text)):
        return
    name = public_name(text)
    path = PurePosixPath("".join(name.split("/", 3)[3:]))
    if _CLOUD_STORAGE.match(text) or path.suffix[1:].lower() in _SCENE.split():
        raise UserError(
            f"{name}: is an image's or a product's address, and scenes are read only from files on "
            "this machine. Download it, and give the file."
        )
    if _STAC_PATH.fullmatch(str(path)) and path.suffix[1:].lower() not in _VIDEO.split():
        raise UserError(
            f"{name}: looks like the address of a STAC item, and scenes are read only from files "
            "on this machine. Download the item's image, and give the file."
        )


def require_no_metadata(path: Path) -> None:
    """Refuse a file that describes a scene, and holds none."""
    if not (METADATA_NAME.fullmatch(path.name) and path.is_file()):
        return
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        document = json.loads(path.read_bytes())
        if "stac_version" in document.get("features", [document])[0]:
            raise UserError(
                f"{path}: is STAC metadata, which only points to images, and its links are not "
                "followed. Give the image's own file, after downloading it if need be."
            )
    raise UserError(
        f"{path}: is no image. If it is a product's metadata, give the product's folder."
    )
