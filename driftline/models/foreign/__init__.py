"""Wrappers that let estimators of other libraries serve in the loop."""
