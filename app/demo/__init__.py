"""Sample data, and a small sandbox that stands in for Meadow."""
