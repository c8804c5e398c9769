"""Fisher vectors of trajectory descriptors, and the classifier that scores them."""
