"""mmengine settles on a device when it is imported, and takes Apple's `mps` unasked."""

from mmengine.device import utils


def set_device_type(kind: str) -> None:
    """Change what mmengine's `get_device` answers, and so where its Runner puts a model."""
    utils.DEVICE = kind


def install() -> None:
    if utils.DEVICE == "mps":
        set_device_type("cpu")
