"""From "a fit is wanted" to "version N serves"."""
