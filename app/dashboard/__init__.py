"""The status page: static files that call the JSON API like any other client."""
