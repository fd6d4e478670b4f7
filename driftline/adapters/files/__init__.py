"""Reads tables as people save them, in pieces, and writes results."""
