"""Places on the Earth: georeferencing, vector files, areas and the coastline."""
