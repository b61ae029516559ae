"""The HTTP API. Routes are thin, and errors become HTTP in `errors` alone."""
