"""The HTML report: one offline file in which results are looked at, reviewed and downloaded."""

from sar_aircraft.results.writers.report.content import RunInfo, jpeg_address
from sar_aircraft.results.writers.report.document import write_html

__all__ = ["RunInfo", "jpeg_address", "write_html"]
