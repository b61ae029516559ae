"""Copies Meadow's tables into a SQL database."""
