"""A record on its way into a buffer: as it came, once validated, and merged with earlier posts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from app.records.holds import doubts_among
from app.records.jsonio import Record, digest, encode
from app.records.problems import Place, Problem
from app.records.values.habits import Habit

_MOST_NOTES = 10  # One record carries no more than this.

# What a mapping adds to its records travels in these fields, so that it also reaches a server from `push --server`.
VERSION_FIELD, CHILDREN_FIELD = "$sourceVersion", "$children"


class ChildList(msgspec.Struct, frozen=True):
    """All the children whose reference `field` names `parent`. Each of `items` has only the fields of its key."""

    field: str
    parent: str
    items: list[dict[str, Any]]


class Children(msgspec.Struct, frozen=True):
    """Validation turns a `ChildList` into this."""

    field: str
    parent: str
    keys: list[str]


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where a record came from, and what was doubtful there. It stays with the record until that is delivered.

    `table` is set for a row of a table, and differs between files. A `strict` record fails for any warning.
    """

    place: Place | str | None = None
    table: str | None = None
    warnings: tuple[Problem, ...] = ()
    strict: bool = False
    allowed: frozenset[str] = frozenset()  # Someone has consented to these codes for this record.
    inferred: bool = False  # It is a delete that no one has stated, but that a snapshot or a mapping has made.
    left_out: bool = False  # It is the delete of a key that a snapshot lacks.
    merged_into: str | None = None  # The record merges its key into this one.
    from_kept: frozenset[str] = frozenset()  # These fields were not posted. A deleted key has come back with them.
    may_be_cut: bool = False  # It is from a file's last row, which has no line end.
    habits: dict[str, Habit] = {}  # What its table has shown of each field that has ambiguous values.
    sound: frozenset[str] = frozenset()  # These fields of a doubtful row have come with other, sound posts.
    lifted: tuple[Problem, ...] = ()  # A survey had these doubts, before the same values were posted again.

    @property
    def doubts(self) -> list[Problem]:
        """These doubts have no consent, and so hold the record."""
        return doubts_among(self.warnings, self.allowed)

    def with_warnings(self, more: Iterable[Problem]) -> "Origin":
        """Doubts come first. The newest of each cause stays, since each holds the record."""
        warnings = dict.fromkeys((*self.warnings, *more))
        doubts = {(doubt.code, doubt.field): doubt for doubt in doubts_among(warnings, ())}
        notes = [warning for warning in warnings if not warning.code.is_doubt][-_MOST_NOTES:]
        return msgspec.structs.replace(self, warnings=(*doubts.values(), *notes))


NO_ORIGIN = Origin()


class IncomingRecord(msgspec.Struct, frozen=True):
    """`position` counts the input's records or data rows from 0; one row may give several records.

    `record` is whatever the input held there, object or not. With a `problem`, there is nothing to buffer.
    """

    position: int
    entity: str
    record: Any
    problem: Problem | None = None
    place: Place | None = None
    origin: Origin | None = None

    def place_in(self, file: str) -> Place:
        return msgspec.structs.replace(self.place or Place("record", self.position + 1), file=file)


class ValidatedRecord(msgspec.Struct, frozen=True, gc=False, array_like=True):
    """`position` and `place` are those of the incoming record. `row_guid` is the Meadow GUID that it gives, if any.

    With `children`, it stands for that list, and is no record.
    """

    key: str
    text: str
    size: int
    digest: str
    is_delete: bool
    rounded_key: str | None = None
    position: int = 0
    place: Place | None = None
    row_guid: str | None = None
    origin: Origin | None = None
    version: str | None = None
    children: Children | None = None

    @classmethod
    def of(cls, key: str, encoded: bytes, is_delete: bool, origin: Origin | None = None) -> Self:
        return cls(key, encoded.decode(), len(encoded), digest(encoded), is_delete, origin=origin)

    def with_values(self, values: Record) -> Self:
        encoded = encode(values)
        return msgspec.structs.replace(self, text=encoded.decode(), size=len(encoded), digest=digest(encoded))


@dataclass(frozen=True, slots=True)
class MergedRecord:
    """`inherited` counts the record's first fields, which came with earlier posts than the last."""

    record: ValidatedRecord
    inherited: int = 0


@dataclass(frozen=True, slots=True)
class Poster:
    """The request that records came with. `by_key` has the requests of small posts that are stored together.

    Events have `turns`, by the position of their records. Those of a replay are old, and must yield to newer posts.
    """

    request_id: str | None = None
    actor: str | None = None
    is_small: bool = False
    by_key: Mapping[str, str | None] = field(default_factory=dict)
    turns: Sequence[int | None] | None = None
    is_replay: bool = False

    def request_of(self, key: str) -> str | None:
        return self.by_key.get(key, self.request_id)


NO_POSTER = Poster()
