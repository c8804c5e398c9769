"""Late fusion: the scores of several models as the inputs of one more."""
