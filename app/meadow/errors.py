"""Errors, named for what the caller does about them. A record that Meadow refuses is a `BadRecord`."""

from app.errors import BridgeError


class TryAgain(BridgeError):
    """Meadow may recover. With `uncertain`, it may also still be working on the request."""

    def __init__(self, message: str, *, uncertain: bool = False) -> None:
        super().__init__(message)
        self.uncertain = uncertain


class DatabaseHungUp(TryAgain):
    """Meadow lost its connection to its database, which may be down or may have refused a statement's size."""


class MeadowFailure(BridgeError):
    """Stop the run. Its records stay buffered."""


class UnstorableText(MeadowFailure):
    """A filter held a character that the table's character set lacks. Ask again without it."""
