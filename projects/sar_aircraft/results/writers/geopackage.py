"""Layers of a GeoPackage, with the styles and forms that QGIS applies as it opens them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import shapely

from sar_aircraft.errors import IncompleteWriteError

# GDAL before 3.7, which QGIS's long-term releases have had, warns of any later version.
_VERSION = "1.2"
_DTYPES = {str: object, float: np.float64, int: np.int32}

Rows = Sequence[dict[str, Any]]


class Outline(NamedTuple):
    """One entry of a layer's legend. It has no fill, so that the scene shows through."""

    label: str
    colour: str
    line: str = "solid"
    """Also `dash` or `dot`."""
    where: str = ""
    """A QGIS expression that picks its features, or ELSE for those that no other entry picks."""


def literal(text: str) -> str:
    """Text as a QGIS expression."""
    return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def style(
    outlines: Iterable[Outline],
    choices: Mapping[str, Sequence[str]] | None = None,
    defaults: Mapping[str, str] | None = None,
) -> str:
    """A style in QML.

    Args:
        outlines: How the features are drawn.
        choices: The values in each field's drop-down list.
        defaults: The values that a newly drawn feature starts with.
    """
    root = Element("qgis", version="3.22.0", styleCategories="Symbology|Fields|Forms")
    renderer = SubElement(root, "renderer-v2", type="RuleRenderer")
    rules, symbols = SubElement(renderer, "rules", key="rules"), SubElement(renderer, "symbols")
    for number, each in enumerate(outlines):
        name = str(number)
        SubElement(rules, "rule", key=name, symbol=name, label=each.label, filter=each.where)
        symbol = SubElement(symbols, "symbol", type="fill", name=name, alpha="1")
        look = {"style": "no", "outline_color": each.colour, "outline_style": each.line}
        _add_options(
            SubElement(symbol, "layer", {"class": "SimpleFill", "enabled": "1"}),
            look | {"outline_width": "0.4", "outline_width_unit": "MM"},
        )
    fields = SubElement(root, "fieldConfiguration")
    for name, values in (choices or {}).items():
        widget = SubElement(SubElement(fields, "field", name=name), "editWidget", type="ValueMap")
        _add_options(SubElement(widget, "config"), {"map": [{each: each} for each in values]})
    starts = SubElement(root, "defaults")
    for name, value in (defaults or {}).items():
        SubElement(starts, "default", field=name, expression=literal(value), applyOnUpdate="0")
    return tostring(root, "unicode")


def _add_options(parent: Element, value: Any, **named: str) -> None:
    if isinstance(value, str):
        SubElement(parent, "Option", named, type="QString", value=value)
    elif isinstance(value, list):
        option = SubElement(parent, "Option", named, type="List")
        for each in value:
            _add_options(option, each)
    else:
        option = SubElement(parent, "Option", named, type="Map")
        for name, each in value.items():
            _add_options(option, each, name=name)


def write_layer(
    path: Path,
    name: str,
    polygons: np.ndarray,
    rows: Rows,
    columns: Mapping[str, type],
    metadata: dict[str, str] | None = None,
) -> None:
    """Add a layer of polygons in WGS 84 to a GeoPackage, which is made if need be."""
    is_multi = bool((shapely.get_type_id(polygons) == shapely.GeometryType.MULTIPOLYGON).any())
    stored = _write(
        path,
        name,
        shapely.to_wkb(polygons),
        {key: np.array([row.get(key) for row in rows], _DTYPES[t]) for key, t in columns.items()},
        geometry_type="MultiPolygon" if is_multi else "Polygon",
        promote_to_multi=is_multi,
        crs="EPSG:4326",
        layer_metadata=metadata,
    )
    if stored["features"] != len(polygons) or not stored["capabilities"]["fast_spatial_filter"]:
        raise IncompleteWriteError


def write_styles(path: Path, styles: Mapping[str, str]) -> None:
    """Store each layer's style as its default, in the table in which QGIS looks for it."""
    texts = {
        **{"f_table_catalog": "", "f_table_schema": "", "f_geometry_column": "geom"},
        **{"styleName": "sar-aircraft", "styleSLD": "", "description": "", "owner": "", "ui": ""},
    }
    columns = {key: np.full(len(styles), text, object) for key, text in texts.items()} | {
        "f_table_name": np.array(list(styles), object),
        "styleQML": np.array(list(styles.values()), object),
        "useAsDefault": np.ones(len(styles), bool),
        "update_time": np.full(len(styles), "NaT", "datetime64[ms]"),
    }
    if _write(path, "layer_styles", None, columns)["features"] != len(styles):
        raise IncompleteWriteError


def _write(
    path: Path, name: str, wkb: np.ndarray | None, columns: dict[str, np.ndarray], **options: Any
) -> dict[str, Any]:
    """GDAL passes over some failures to write to a full disk, so this says what was stored."""
    from pyogrio import errors, raw, read_info  # It loads a GDAL of its own, so only when needed.

    options |= {"layer": name, "driver": "GPKG", "dataset_options": {"VERSION": _VERSION}}
    try:
        raw.write(path, wkb, list(columns.values()), list(columns), **options)
        return read_info(path, layer=name)
    except (errors.DataSourceError, errors.DataLayerError) as error:
        raise IncompleteWriteError from error
