"""All that is kept of a key."""
