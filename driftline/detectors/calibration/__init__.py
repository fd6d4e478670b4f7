"""The parts of the auto detectors, which calibrate themselves from the stream."""
