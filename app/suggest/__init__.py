"""Works out mappings from a source's tables and Meadow's schemas. What is unsure is left out, with a note."""
