"""Trained models as plain modules, from streams to scores. Nothing here imports Lightning."""
