"""Before an entity is written, its buffered records are looked at together, for damage that no single one shows."""
