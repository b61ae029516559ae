"""The records that are accepted and not yet delivered."""
