"""The refusal of a whole file. What is wrong with one row is a `Problem`."""

from app.errors import BridgeError
from app.records.problems import storable


class UnreadableInput(BridgeError):
    """The whole file is unusable. The message names the cause, the place and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(storable(message))


class InputTooLarge(UnreadableInput):
    pass
