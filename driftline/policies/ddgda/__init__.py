"""DDG-DA: weighs past periods so that they resemble the one that is coming.

Li, Yang, Liu, Xia and Bian, "DDG-DA: Data distribution generation for predictable concept drift
adaptation", AAAI 2022.
"""
