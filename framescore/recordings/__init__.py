"""Recordings: the manifest, sources, the cache, splits, and whom a model has seen."""
