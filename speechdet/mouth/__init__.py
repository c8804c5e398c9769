"""Speaking from the motion of the mouth."""
