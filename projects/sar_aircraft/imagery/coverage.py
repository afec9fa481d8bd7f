from dataclasses import dataclass


@dataclass(frozen=True)
class Coverage:
    """What a model saw in training, which decides how a scene is scaled and tiled for it."""

    scale: float
    """Model pixels for an image pixel, typically."""
    largest_image: int
    """The longest side of any image, in image pixels."""
    largest_object: float
    """The longest side of any object, in model pixels."""
    resolution: float | None = None
    """Metres for an image pixel, where known."""
