"""Video files, and the people in them."""
