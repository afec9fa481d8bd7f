"""Rasters in, model input out. Nothing here imports torch."""
