"""Features of a voice over seconds: our own statistics, eGeMAPS and speech encoders."""
