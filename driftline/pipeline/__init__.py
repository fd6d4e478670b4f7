"""The engine and what it is made of: the join of labels, monitoring and training."""
