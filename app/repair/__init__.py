"""Runs that compare Meadow with what was delivered."""
