"""Turns the rows of an uploaded file into records."""
