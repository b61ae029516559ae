"""Stage 3: decides which row each record writes, if any."""
