"""Runs the detectors, and turns their alarms into explained incidents."""
