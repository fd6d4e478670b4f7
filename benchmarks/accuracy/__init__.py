"""The default model beside river, MOA and LightGBM: errors, probabilities, speed and memory."""
