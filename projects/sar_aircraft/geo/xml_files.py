"""A product's XML metadata."""

from collections.abc import Iterator
from contextlib import contextmanager
from zipfile import BadZipFile
from zlib import error as ZlibError

from lxml import etree

from sar_aircraft.errors import UserError
from sar_aircraft.geo.locations import Location

_PARSER = etree.XMLParser(resolve_entities=False, no_network=True, huge_tree=True)


def parse_xml(content: bytes) -> etree._Element:
    return etree.fromstring(content, _PARSER)


@contextmanager
def reading_metadata(file: Location) -> Iterator[None]:
    """Around reading a metadata file, where these errors mean a missing or broken entry."""
    try:
        yield
    except (etree.XMLSyntaxError, KeyError, TypeError, ValueError, BadZipFile, ZlibError) as error:
        raise UserError(
            f"{file}: its metadata is incomplete; it may be damaged or cut short. Copy it again."
        ) from error
