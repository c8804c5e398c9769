"""Ratings as a weighted mean over a few seconds of frames, which the shipped voice models use."""
