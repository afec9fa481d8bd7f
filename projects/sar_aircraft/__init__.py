"""Find aircraft in synthetic aperture radar images and name their type."""

__version__ = "0.1.0"
