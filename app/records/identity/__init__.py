"""Keys, GUIDs, and how Meadow's database compares them."""
