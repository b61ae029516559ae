"""A record on its way into a buffer."""

from typing import Any

import msgspec

from app.records.problems import Problem


class Offer(msgspec.Struct, frozen=True):
    """`position` counts the input's records or data rows from 0; one row may give several offers.

    `record` is whatever the input held there, object or not. With a `problem`, there is nothing to buffer.
    `place` is how a person finds it in the file, such as "line 7".
    """

    position: int
    entity: str
    record: Any
    problem: Problem | None = None
    place: str | None = None
