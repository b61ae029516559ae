"""Sends a request to Meadow and reads its reply."""
