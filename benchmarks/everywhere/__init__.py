"""Every model, detector and policy, timed through every interface."""
