"""What the detectors that keep rows share, whether of one series or of many columns."""
