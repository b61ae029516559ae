"""Keys, GUIDs, schemas, values and marshaling, as pure functions."""
