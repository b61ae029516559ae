"""Request bodies, parameters, errors, middleware and replies."""
