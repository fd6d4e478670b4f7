"""Detectors of a change in one series."""
