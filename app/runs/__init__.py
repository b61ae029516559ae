"""A run's life: claim, work, finish; and the kinds of work."""
