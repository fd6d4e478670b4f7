"""The loop: schema, pending labels, training window, retraining and saved state."""
