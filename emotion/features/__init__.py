"""Feature streams from tables, physiology and faces."""
