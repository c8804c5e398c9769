"""What every model shares: checkpoints, provenance, evaluation and smoothing."""
