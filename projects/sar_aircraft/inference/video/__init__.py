"""Detection and tracking in video."""
