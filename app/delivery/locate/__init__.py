"""Finds the row that a key or a reference names."""
