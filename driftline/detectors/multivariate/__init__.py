"""Detectors of a change in whole rows."""
