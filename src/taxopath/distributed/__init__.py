"""Classify on a Ray cluster. Nothing here imports Ray until it is used."""
