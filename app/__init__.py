"""Meadow Bridge: buffers records and delivers them to a Meadow REST API."""
