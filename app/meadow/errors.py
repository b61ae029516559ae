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


class SegmentTooLong(MeadowFailure):
    """A path had a longer segment than the server takes. The session has noted that, so a new request may fit."""


class GuidInUse(TryAgain):
    """A create met a row with its GUID, which may have come just now, or be one that Meadow's lists leave out."""
