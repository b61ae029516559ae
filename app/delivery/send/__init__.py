"""Stage 4: sends the writes to Meadow, or only pretends to in a dry run."""
