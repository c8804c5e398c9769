"""A simulated corpus of rated recordings."""
