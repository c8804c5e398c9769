"""Corpus layouts to manifests, and scores back to a corpus's own format."""
