"""A run's life: its claim, its plan, its counts and its one ending."""
