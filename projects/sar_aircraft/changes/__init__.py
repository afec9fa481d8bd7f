"""What arrived, left and stayed between the dates of results from `detect`."""

from sar_aircraft.changes.comparison import Changes, compare_dates

__all__ = ["Changes", "compare_dates"]
