"""Measurements. Nothing here passes or fails by its time."""
