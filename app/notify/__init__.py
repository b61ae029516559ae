"""Tells people and other programs when an alert about a system begins, and when it ends."""
