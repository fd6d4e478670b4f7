"""The default model: a blend of memories of different lengths."""
