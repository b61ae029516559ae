"""The routes that take records, files and events in."""
