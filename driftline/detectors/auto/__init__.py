"""The default detectors, which calibrate themselves from the stream."""
