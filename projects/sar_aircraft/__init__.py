"""Find aircraft in synthetic aperture radar images and name their type."""

from typing import TYPE_CHECKING, Any

from sar_aircraft.version import __version__

if TYPE_CHECKING:
    from sar_aircraft.inference.detector import Detector
    from sar_aircraft.recognition.recognizer import Recognizer

__all__ = ["Detector", "Recognizer", "__version__"]


def __getattr__(name: str) -> Any:
    # On first use, so that `--help` and the training tools do not pay for it.
    if name == "Detector":
        from sar_aircraft.inference.detector import Detector

        return Detector
    if name == "Recognizer":
        from sar_aircraft.recognition.recognizer import Recognizer

        return Recognizer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
