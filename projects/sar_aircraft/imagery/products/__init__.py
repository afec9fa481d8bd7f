"""Radar products as they are delivered: each is found, and opened, as one scene."""

from sar_aircraft.imagery.products.opening import open_raster
from sar_aircraft.imagery.products.product import Product
from sar_aircraft.imagery.products.search import find_products, products_in

__all__ = ["Product", "find_products", "open_raster", "products_in"]
