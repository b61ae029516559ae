"""The buffer's way to Meadow. `loader` lists the stages, and `values` what they hand on."""
