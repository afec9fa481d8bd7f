"""Every reader of products. A new product is one class, and its entry here."""

from sar_aircraft.imagery.products import by_folder, by_name, others, sentinel1, snap
from sar_aircraft.imagery.products.product import Reader

READERS: tuple[type[Reader], ...] = (
    by_folder.Rcm,  # It has a manifest.safe too, so it comes before Sentinel-1.
    sentinel1.Safe,
    by_folder.TerraSarX,
    snap.Dimap,
    by_name.Preview,
    by_name.Sentinel1Measurements,
    by_name.Gaofen,
    by_name.Opera,
    by_name.Hyp3,
    by_name.Capella,
    by_name.Iceye,
    by_name.Umbra,
    by_name.Radarsat2,
    by_name.Alos,
    by_name.Polarisations,
    others.Unsupported,
)
"""A file belongs to the first reader that matches it."""
