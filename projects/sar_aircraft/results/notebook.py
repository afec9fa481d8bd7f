"""A result as a GeoDataFrame, as a matplotlib figure, and as a notebook shows it."""

import html
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
import shapely

from sar_aircraft.errors import UserError
from sar_aircraft.results.counts import counts_text
from sar_aircraft.results.writers import maps, pictures
from sar_aircraft.results.writers.report import jpeg_address
from sar_aircraft.results.writers.tables import columns_of, html_table

if TYPE_CHECKING:
    from geopandas import GeoDataFrame
    from matplotlib.axes import Axes

    from sar_aircraft.results.result import SceneResult

_PLOT_SIDE, _SHOWN_SIDE, _SHOWN_ROWS = 2048, 720, 10


def to_geodataframe(result: SceneResult) -> GeoDataFrame:
    from geopandas import GeoDataFrame

    on_map = result.places is not None
    return GeoDataFrame(
        result.columns(),
        geometry=maps.outlines_of([result]) if on_map else shapely.polygons(result.corners),
        crs="EPSG:4326" if on_map else None,
    )


def plot(result: SceneResult, ax: Axes | None) -> Axes:
    from matplotlib import pyplot
    from matplotlib.collections import PolyCollection

    if ax is None:
        _, ax = pyplot.subplots(figsize=(8, 8), layout="constrained")
    left, top, right, bottom = pictures.view_of(result, _PLOT_SIDE)
    picture = pictures.overview(result, _PLOT_SIDE)
    ax.imshow(picture, cmap="gray", vmin=0, vmax=255, extent=(left, right, bottom, top))
    drawn, captions = [], []
    for label, count in sorted(Counter(result.labels.tolist()).items()):
        colour = pictures.COLOURS[label % len(pictures.COLOURS)]
        corners = list(result.corners[result.labels == label])
        drawn.append(PolyCollection(corners, facecolors="none", edgecolors=colour))
        ax.add_collection(drawn[-1], autolim=False)
        captions.append(f"{count} {result.classes[label]}")
    if drawn:
        for text in ax.legend(drawn, captions, loc="upper right").get_texts():
            text.set_parse_math(False)
    ax.set_title(result.image, parse_math=False)
    return ax


def as_html(result: SceneResult) -> str:
    """The counts, a picture and the best objects. It needs no other library."""
    heading = f"{result.image}: found {counts_text(Counter(result.names))}"
    run = f"Model {result.model}, scores from {result.threshold or 0:.3g}. {result.notice}"
    parts = [f"<p><b>{html.escape(heading)}</b><br>{html.escape(run) if result.model else ''}</p>"]
    try:
        picture = np.asarray(pictures.annotated(result, _SHOWN_SIDE, with_captions=False))
        parts.append(
            f'<img alt="The scene with its boxes" src="{jpeg_address(picture[..., ::-1])}">'
        )
    except UserError as error:  # The objects are still worth showing once their scene is gone.
        parts.append(f"<p>{html.escape(str(error))}</p>")
    if len(result):
        parts.append(html_table(columns_of([result])[1:], list(result.best(_SHOWN_ROWS))))
    if len(result) > _SHOWN_ROWS:
        parts.append(f"<p>And {len(result) - _SHOWN_ROWS:,} more.</p>")
    return "".join(parts)
