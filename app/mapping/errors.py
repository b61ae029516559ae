"""The two ways in which a whole input is refused. What is wrong with one row is a `Problem`."""

from app.records.problems import storable


class UnreadableInput(Exception):
    """The whole file is unusable. The message names the cause, the place and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(storable(message))


class InputTooLarge(UnreadableInput):
    pass


class BadMapping(Exception):
    """The message names the key, tag or function that is refused."""

    def __init__(self, message: str) -> None:
        super().__init__(storable(message))
