"""Scores, and the tables and pictures that show them. Nothing here imports torch."""
