"""Detectors of a rise in a model's errors."""
