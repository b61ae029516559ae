"""Tells people and other programs when a system gets into trouble, and out of it."""
