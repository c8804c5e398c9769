"""The 37-value front end: filter bank, three pitch trackers and fundamental frequency variation."""
