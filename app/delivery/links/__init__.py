"""Stage 2: turns references into the IDs of their parents' rows."""
