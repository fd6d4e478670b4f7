"""The long memory of the blend: trees on the whole past and its histories, corrected online."""
