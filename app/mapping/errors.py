"""The refusal of a whole mapping."""

from app.errors import BridgeError
from app.records.problems import storable


class BadMapping(BridgeError):
    """The message names the key, tag or function that is refused."""

    def __init__(self, message: str) -> None:
        super().__init__(storable(message))
