"""Backtests, metrics and generated streams."""
