"""Checked records get their keys, are merged over earlier posts, and enter the buffer."""
