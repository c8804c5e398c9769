"""Results as one HTML page, made from their folders without the data or the models."""
