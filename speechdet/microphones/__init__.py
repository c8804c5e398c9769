"""Speaking labels from the microphones that people wear."""
