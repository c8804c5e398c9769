"""Metrics, their intervals, and how they are shown."""
