"""A large request's records, made ready for the buffer before the write lock is taken."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from app.ingest.spool import Spool
from app.records.identity.keys import ADDRESS_MARK, spellings
from app.records.identity.rounded_keys import MAY_BE_ROUNDED
from app.records.incoming import ValidatedRecord
from app.store import Connection, entities
from app.store.buffer import staging
from app.store.entities import Entity
from app.store.keys import snapshots
from app.store.keys.key_sets import rounded_keys


class Part(NamedTuple):
    """A part's records are of one entity. They have `numbers` in the staging table if all need only an insert."""

    entity: str
    index_in_spool: int
    numbers: range | None
    may_be_rounded: bool


class StagedRecords:
    """The staging table is temporary, so only the connection that filled it can move its rows."""

    def __init__(self, connection: Connection, chunks: Iterable[tuple[str, list[ValidatedRecord]]]) -> None:
        staging.create(connection)
        self._spool = Spool(list[ValidatedRecord])
        self.parts = list(self._fill(connection, chunks))

    def records(self, part: Part) -> list[ValidatedRecord]:
        return self._spool.chunk(part.index_in_spool)

    def move(
        self, connection: Connection, entity: Entity, part: Part, request_id: str | None
    ) -> tuple[int, list[ValidatedRecord]]:
        """Return how many records have entered the buffer, and those that must go there the ordinary way."""
        if part.numbers is None or entity.has_addresses or entity.has_versions or entity.has_aliases:
            return 0, self.records(part)
        if part.may_be_rounded or entity.has_snapshots:
            keys = staging.keys(connection, part.numbers)
            if part.may_be_rounded:
                rounded_keys.remove(connection, entity.id, filter(MAY_BE_ROUNDED.search, keys))
            if entity.has_snapshots:
                snapshots.note_keys(connection, entity.id, keys)
        left = staging.move(connection, entity.id, entity.last_sequence + 1, part.numbers, request_id)
        moved = len(part.numbers) - len(left)
        entities.advance(connection, entity.id, Counter(pending=moved, last_sequence=len(part.numbers)))
        records = self.records(part) if left else []
        return moved, [records[index] for index in left]

    def _fill(self, connection: Connection, chunks: Iterable[tuple[str, list[ValidatedRecord]]]) -> Iterator[Part]:
        start = 0
        for index, (entity, records) in enumerate(chunks):
            self._spool.add(records)
            all_keys = " ".join(record.key for record in records)
            has_no_alias = (
                ADDRESS_MARK not in all_keys and "GUID-" not in all_keys and len(spellings(f" {all_keys}")) == 1
            )
            is_plain = has_no_alias and _need_only_an_insert(records)
            numbers = staging.add(connection, start, records) if is_plain else None
            start += len(records)
            yield Part(entity, index, numbers, bool(MAY_BE_ROUNDED.search(all_keys)))


def _need_only_an_insert(records: list[ValidatedRecord]) -> bool:
    for record in records:
        if record.children or record.row_guid or record.rounded_key or record.version is not None:
            return False
        if (origin := record.origin) and (origin.merged_into or (origin.warnings and origin.doubts)):
            return False
    return len({record.key for record in records}) == len(records)
