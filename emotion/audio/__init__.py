"""Audio input: decoding, choosing a channel and changing the sampling rate, all in chunks."""
