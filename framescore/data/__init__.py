"""From manifests to batches: recordings, splits, sources, the cache and DataModules."""
