"""From feature streams to arousal and valence."""
