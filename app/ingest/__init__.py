"""A request's way into the buffer: validate, merge, store."""
