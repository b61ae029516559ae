"""Connections, commits, locks and migrations."""
