"""Stage 5: stores what became of each record."""
