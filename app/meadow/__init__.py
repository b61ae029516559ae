"""The HTTP client for Meadow: login, limits, retries and the server's quirks."""
