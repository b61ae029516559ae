"""Reads numbers, dates and other values, and fits them to a column."""
