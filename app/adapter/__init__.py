"""The library's face: adapters, which call the same ingest and delivery as the service."""
