"""The columns of a comparison's table, and the values of `change`."""

ARRIVED, LEFT, STAYED, VISITED = "arrived", "left", "stayed", "came and went"
NOT_COVERED, UNKNOWN = "not covered", "unknown"
COLUMNS = {
    **{"change": str, "class": str, "area": str, "lon": float, "lat": float},
    **{"length_m": float, "width_m": float, "moved_m": float, "class_before": str},
    **{"image_before": str, "image_after": str, "score_before": float, "score_after": float},
    **{"id": int, "first_seen": str, "last_seen": str, "dates_seen": int, "days": float},
    **{"absent_before": str, "absent_after": str},
}
