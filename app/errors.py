"""Errors that any layer may raise."""


class BadSetting(Exception):
    """The message names the setting, and never its value."""
