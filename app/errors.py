"""The root of the package's errors, and those that any layer may raise."""


class BridgeError(Exception):
    """Every error that Meadow Bridge raises to a program that uses it."""


class BadSetting(BridgeError):
    """The message names the setting, and never its value."""


class RunFailure(BridgeError):
    """The run cannot go on, for a reason that its message gives to the operator."""


class OutdatedSettings(RunFailure):
    """The run has written nothing, and may begin again with the settings that the service has now."""
