"""What every layer shares: errors, limits, settings, state and the shape of a row."""
