"""API keys, roles and webhook signatures."""
