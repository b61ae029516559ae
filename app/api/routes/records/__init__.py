"""The routes that show and tend what we hold of records."""
