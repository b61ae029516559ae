"""Orders a key's posts by the source's own versions."""
