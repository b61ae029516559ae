"""Deletes the keys that a complete export leaves out."""
