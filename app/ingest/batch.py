"""Incoming records enter a system's buffers, all or nothing."""

import dataclasses
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from typing import TypeVar

from msgspec.structs import replace

from app.ingest.addresses import not_shared, unshared_guids
from app.ingest.buffering.entity_buffer import EntityBuffer
from app.ingest.buffering.staged_records import StagedRecords
from app.ingest.files.implicit_keys import under_other_file_names
from app.ingest.identity import entity_for
from app.ingest.refusals import IngestRefused, Rejection
from app.ingest.snapshots.endings import last_keys
from app.ingest.snapshots.parts import with_repeats_doubted
from app.ingest.snapshots.removal import Removal
from app.ingest.snapshots.snapshots import SnapshotUpload
from app.ingest.spool import Spool
from app.ingest.warnings import RequestWarnings, combined
from app.mapping.reports import MappingWarning
from app.records.codes import Code
from app.records.fields import plain_name
from app.records.holds import how_to_allow
from app.records.incoming import NO_ORIGIN, NO_POSTER, IncomingRecord, Poster, ValidatedRecord
from app.records.limits import MIB
from app.records.options import is_entity_name
from app.records.problems import HELD, BadRecord, Problem, quoted, strictly
from app.store import Connection, entities
from app.store.buffer import buffer, staging
from app.store.entities import Entity
from app.store.keys import stated_fields
from app.systems import System

T = TypeVar("T")

_CHUNK_RECORDS = 2000
_CHUNK_BYTES = 4 * MIB
_WORTH_STAGING = 10_000  # Fewer records hold the write lock for too short a time to matter.
_SMALL_POST = 100  # So many records may be delivered between the pages of a long run.
_MOST_RECORDS_A_ROW = 10  # Mappings may make this many records of a row, on average.
_ROOM_TO_MEND = 2  # Records that may mend others can fill this many times BufferDepth.

_Chunk = dict[str, list[ValidatedRecord]]


@dataclass
class IngestBatch:
    """Making a batch reads and checks all of `incoming`, so that `store` holds the write lock only for SQL.

    A `confined` sender may write only its own system's rows, and those that belong to no system. With `strict`,
    a record is rejected for any warning, and fails for any that its delivery gives. The `allowed` codes hold none.
    """

    system: System
    incoming: Iterable[IncomingRecord]
    partial: bool = False
    confined: bool = False
    most_bytes: int | None = None  # This bounds all records together.
    strict: bool = False
    snapshot: SnapshotUpload | None = None
    most_rows: int = sys.maxsize
    allowed: frozenset[str] = frozenset()
    poster: Poster = NO_POSTER
    accepted: int = 0
    stale: int | None = None  # It stays None unless there are versions.
    removal: Removal | None = None  # It stays None unless there is a snapshot or a list of children.
    rejected: list[Rejection] = field(default_factory=list)
    entities: set[str] = field(default_factory=set)
    record_count: int = 0  # Lists of children do not count.
    keys: dict[str, list[str]] | None = None  # If this is a dict, `store` lists the stored keys in it by entity.
    posts: list[tuple[int, str, str, int | None]] = field(default_factory=list)  # `_note_posts` fills it for events.

    def __post_init__(self) -> None:
        self._spool, self._corrects, size = Spool(_Chunk), False, 0
        self._has_origins = False
        self.counts: Counter[str] = Counter()
        self._staged: StagedRecords | None = None
        self._warnings = RequestWarnings(self.system)
        self._last_keys: dict[str, dict[str, bool]] = {}
        for chunk, chunk_size in self._validated_chunks():
            size += chunk_size
            for name, records in chunk.items():
                self.counts[name] += len(records)
                if self.snapshot:
                    self._last_keys[name] = last_keys(self._last_keys.get(name, {}), records)
            if self.most_bytes and size > self.most_bytes:
                detail = f"As records, each with the names of its fields, the input exceeds {self.most_bytes:,} bytes."
                raise IngestRefused("too_many_records", f"{detail} Shorten its header, or send it in parts.")
            if self.partial or not self.rejected:
                self._spool.add(chunk)
        self._warnings.finish()
        is_small = self.record_count <= _SMALL_POST and not (self.snapshot or self.poster.is_replay)
        self.poster = dataclasses.replace(self.poster, is_small=True) if is_small else self.poster

    @property
    def warnings(self) -> list[MappingWarning]:
        """The warnings are complete only once the records are stored."""
        return self._warnings.summary() + (self.removal.warnings if self.removal else [])

    def warnings_with(self, of_files: Iterable[MappingWarning]) -> list[MappingWarning]:
        """Each doubt that holds records says how to allow them."""
        found = combined(of_files, self.warnings)
        for at, warning in enumerate(found if self.held else ()):
            allowed = self.allowed.union(self.system.options_for(warning.entity).allow)
            if Code(warning.code).is_doubt and warning.code not in allowed:
                command = how_to_allow([warning.code], self.system.name, warning.entity)
                found[at] = dataclasses.replace(warning, detail=f"{warning.detail} {HELD} {command}")
        return found

    @property
    def held(self) -> int:
        """A run may hold more, since only it sees all posts and Meadow."""
        return self._warnings.held + (self.removal.held if self.removal else 0)

    @cached_property
    def plain_records(self) -> _Chunk | None:
        """Records are plain if they are few, and the reply need only say that they were accepted."""
        if self.rejected or self.strict or self.allowed or self.snapshot or len(self._spool) != 1:
            return None
        chunk = next(self._spool.chunks())
        records = chain.from_iterable(chunk.values())
        if any(record.origin or record.row_guid or record.children or record.version is not None for record in records):
            return None
        return chunk

    def records(self) -> Iterator[tuple[str, ValidatedRecord]]:
        return ((name, it) for chunk in self._spool.chunks() for name, records in chunk.items() for it in records)

    def count_as_stored(self) -> None:
        """Call this in place of `store` when `plain_records` were stored with those of other requests."""
        self.accepted, self.entities = self.counts.total(), set(self.counts)

    async def write(self, work: Callable[[Connection], T]) -> T:
        """`work` calls `store`, beside whatever else belongs in its transaction."""
        database, name = self.system.database, self.system.name
        if self.record_count > _WORTH_STAGING and (self.partial or not self.rejected):
            return await database.write_prepared(name, self._fill_staging_table, work)
        return await database.write(name, work)

    def store(self, connection: Connection) -> None:
        self._refuse_rejected()
        opened = self.snapshot.begin(connection, self.system, self.counts, self._last_keys) if self.snapshot else {}
        known = {entity.name: entity for entity in entities.of_system(connection, self.system.name)}
        depth = sum(entity.buffered for entity in known.values())
        if self._staged:
            new_keys = self._add_staged(connection, self._staged)
        else:
            new_keys = sum(self._add(connection, name, part, known.pop(name, None)) for name, part in self._parts())
        self._refuse_rejected()
        if new_keys:
            self._check_depth(connection, depth + new_keys)
        if self.snapshot and self.snapshot.closes:
            self.removal = self.removal or Removal()
            self.snapshot.close(connection, self.system, opened, self.removal, self.allowed)
            self.entities.update(opened)

    def _validated_chunks(self) -> Iterator[tuple[_Chunk, int]]:
        """Yield each chunk with its size in bytes."""
        validators, most_records = {}, self.most_rows * _MOST_RECORDS_A_ROW
        chunk: _Chunk = defaultdict(list)
        count = size = 0
        for number, incoming in enumerate(self.incoming):
            if incoming.position >= self.most_rows or number >= most_records:
                detail = f"A request may hold {self.most_rows:,} records or rows. Send them in parts."
                raise IngestRefused("too_many_records", detail)
            if incoming.problem:
                self.rejected.append(Rejection.of(incoming, incoming.problem))
                continue
            try:
                if (name := incoming.entity) not in validators:
                    validators[name] = self.system.validator(_entity_name(name))
                record = validators[name].validate(incoming.record, incoming.position, incoming.place, incoming.origin)
                if record.origin or self.snapshot:
                    record = self._warnings.checked(name, record, incoming.record, in_snapshot=bool(self.snapshot))
                    self._has_origins = self._has_origins or record.origin is not None
            except BadRecord as bad:
                self.rejected.append(Rejection.of(incoming, bad.problem))
                continue
            if count == _CHUNK_RECORDS or (count and size + record.size > _CHUNK_BYTES):
                yield chunk, size
                chunk, count, size = defaultdict(list), 0, 0
            chunk[name].append(record)
            count, size = count + 1, size + record.size
            self.record_count += not record.children
        if chunk:
            yield chunk, size

    def _fill_staging_table(self, connection: Connection) -> None:
        is_table_part = self._has_origins and self.snapshot and self.snapshot.id  # Its rows must meet the other parts'.
        if staging.is_allowed(connection) and not is_table_part:
            self._staged = StagedRecords(connection, self._parts())

    def _parts(self) -> Iterator[tuple[str, list[ValidatedRecord]]]:
        for chunk in self._spool.chunks():
            for name, records in chunk.items():
                if passed := self._with_warnings(name, records):
                    yield name, passed

    def _with_warnings(self, name: str, records: list[ValidatedRecord]) -> list[ValidatedRecord]:
        if not (self.strict or self.allowed or self._has_origins):
            return records
        options, passed = self.system.options_for(name), []
        allowed = self.allowed.union(options.allow)
        for record in records:
            origin = self._warnings.completed(name, record, record.origin or NO_ORIGIN)
            refusable = (warning for warning in origin.warnings if warning.code not in allowed)
            if origin.warnings and (self.strict or options.strict) and (warning := next(refusable, None)):
                self._reject(name, record, strictly(warning))
                continue
            if self.strict or self.allowed or origin.warnings:
                origin = replace(origin, strict=self.strict, allowed=allowed)
            passed.append(record if origin in (record.origin, NO_ORIGIN) else replace(record, origin=origin))
        return passed

    def _reject(self, name: str, record: ValidatedRecord, problem: Problem) -> None:
        self.rejected.append(Rejection.of(IncomingRecord(record.position, name, None, place=record.place), problem))

    def _refuse_rejected(self) -> None:
        self.rejected.sort(key=lambda rejection: rejection.index)
        if self.rejected and not self.partial:
            raise IngestRefused.of(self.rejected)

    def _permitted(self, connection: Connection, name: str, records: list[ValidatedRecord]) -> list[ValidatedRecord]:
        guids = {record.row_guid for record in records if record.row_guid} if self.confined else None
        if not guids or not (unshared := unshared_guids(connection, self.system, name, guids)):
            return records
        for record in records:
            if record.row_guid in unshared:
                self._reject(name, record, not_shared(self.system, record.row_guid, f"_GUID{name}"))
        return [record for record in records if record.row_guid not in unshared]

    def _entity(
        self, connection: Connection, name: str, known: Entity | None, records: Callable[[], list[ValidatedRecord]]
    ) -> Entity:
        try:
            return entity_for(connection, self.system, name, known)
        except IngestRefused as refusal:
            refusal.concerns = [
                Rejection(record.position, name, None, refusal.code, None, str(refusal)) for record in records()
            ]
            raise

    def _add_staged(self, connection: Connection, staged: StagedRecords) -> int:
        new_keys, keeps_events = 0, stated_fields.present_turn(connection, self.system.name)
        for part in staged.parts:
            if part.numbers is None or keeps_events:
                new_keys += self._add(connection, part.entity, staged.records(part), None)
                continue
            entity = self._entity(connection, part.entity, None, partial(staged.records, part))
            moved, others = staged.move(connection, entity, part, self.poster.request_id)
            self.accepted += moved
            self.entities.add(entity.name)
            new_keys += moved + self._add(connection, entity.name, others, None)
        return new_keys

    def _add(self, connection: Connection, name: str, records: list[ValidatedRecord], known: Entity | None) -> int:
        """Return how many keys are new to the buffer."""
        if not (records := self._permitted(connection, name, records)):
            return 0
        entity = self._entity(connection, name, known, lambda: records)
        if Code.ALREADY_THERE not in (*self.allowed, *self.system.options_for(name).allow):
            twins = under_other_file_names(connection, entity, records) if self._has_origins else {}
            for record in (record for record in records if record.key in twins):
                self._reject(name, record, twins[record.key])
            records = [record for record in records if record.key not in twins] if twins else records
        if self.snapshot and self.snapshot.id:
            records = with_repeats_doubted(connection, self.snapshot.id, entity, records)
        entity_buffer = EntityBuffer(connection, self.system, entity, self.poster)
        added = entity_buffer.add(records, in_snapshot=self.snapshot is not None, allowed=self.allowed)
        if self.poster.turns:
            self._note_posts(connection, entity, [post for post in added.posts if not post.children])
        self._warnings.note_held(name, added.held, (post.key for post in added.posts))
        for record, problem in added.refused:
            self._reject(entity.name, record, problem)
        if self.keys is not None:
            refused = {(record.position, record.key) for record, _ in added.refused}
            stored = (post for post in added.posts if (post.position, post.key) not in refused)
            self.keys.setdefault(entity.name, []).extend(post.key for post in stored if not post.children)
        self.accepted += added.accepted
        if added.stale is not None:
            self.stale = (self.stale or 0) + added.stale
        if added.removed is not None:
            self.removal = self.removal or Removal()
            self.removal.add(entity.name, added.removed)
        self.entities.add(entity.name)
        self._corrects |= added.corrects
        return added.new_keys

    def _note_posts(self, connection: Connection, entity: Entity, posts: list[ValidatedRecord]) -> None:
        """Note the position, entity and key of each record of an event, and its sequence unless it is stale."""
        heads = buffer.heads(connection, entity.id, {post.key for post in posts})
        sequences = {key: head.sequence for key, head in heads.items() if head.sequence > entity.last_sequence}
        self.posts += ((post.position, entity.name, post.key, sequences.get(post.key)) for post in posts)

    def _check_depth(self, connection: Connection, depth: int) -> None:
        """No run makes room in a buffer full of waiting and failed records, so what may mend them gets more."""
        limit = self.system.limits.buffer_depth
        if depth <= limit:
            return
        awaited = frozenset[str]().union(*(entity.parents for entity in entities.with_stuck_records(connection)))
        may_mend = self._corrects or not awaited.isdisjoint(map(plain_name, self.entities))
        if not may_mend or depth > limit * _ROOM_TO_MEND:
            detail = (
                f"The buffers of {self.system.name} would exceed {limit:,} records. Start a run, and mend or "
                "discard the records that wait or have failed. Then send these again."
            )
            raise IngestRefused("buffer_full", detail)


def _entity_name(name: str) -> str:
    if not is_entity_name(name):
        detail = f"{quoted(name)} cannot be an entity. Use letters, digits and underscores."
        raise BadRecord(Code.INVALID_ENTITY, detail)
    return name
