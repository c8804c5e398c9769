"""From files to streams: manifests, tables, sources, the cache and DataModules."""
