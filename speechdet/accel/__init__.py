"""Speaking from body-worn acceleration."""
