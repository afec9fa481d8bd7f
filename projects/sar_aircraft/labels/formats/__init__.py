"""Read a data set as it was downloaded, and write one in any of the same formats."""

from sar_aircraft.labels.formats.reading import inspect_labels, read_labels
from sar_aircraft.labels.formats.writing import write_labels

__all__ = ["inspect_labels", "read_labels", "write_labels"]
