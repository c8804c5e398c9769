"""A simulated conversation corpus."""
