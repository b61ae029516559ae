"""Stage 1: takes buffered records, and fits their values to the schema."""
