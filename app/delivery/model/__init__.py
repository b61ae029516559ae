"""The values that the stages of a delivery pass to each other."""
