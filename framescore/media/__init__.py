"""Sound and video files, and the people in them."""
