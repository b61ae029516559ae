"""Turns a webhook's events into records."""
