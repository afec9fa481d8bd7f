"""Labelled sets: their formats, audit, review and splits. None of it needs torch."""
