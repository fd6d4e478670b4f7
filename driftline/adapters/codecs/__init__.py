"""Messages and answers in their wire formats."""
