"""Incoming records enter a system's buffers, all or nothing."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from tempfile import TemporaryFile
from typing import IO, Literal, Self

import msgspec
from msgspec.structs import replace

from app.errors import BridgeError
from app.ingest import buffering
from app.ingest.addresses import not_shared, unshared_guids
from app.ingest.identity import key_fields_changed
from app.ingest.warnings import RequestWarnings
from app.mapping import MappingWarning
from app.records.batches import batches
from app.records.fields import plain_name
from app.records.incoming import IncomingRecord, Origin, ValidatedRecord
from app.records.limits import MIB
from app.records.options import ENTITY_PATTERN
from app.records.problems import BadRecord, Problem, quoted, storable, strictly
from app.records.validation import with_parents
from app.store import Connection, StoreUnavailable, entities
from app.store.entities import Entity
from app.systems import System

_CHUNK_RECORDS = 2000
_CHUNK_BYTES = 4 * MIB
_ROOM_TO_MEND = 2  # Times BufferDepth.

_Chunk = dict[str, list[ValidatedRecord]]
_CHUNK_DECODER = msgspec.msgpack.Decoder(_Chunk)


@dataclass(frozen=True)
class Rejection:
    index: int
    entity: str
    place: str | None
    code: str
    field: str | None
    detail: str

    @property
    def located_detail(self) -> str:
        has_place = self.place and self.detail.startswith("At ") and f"{self.place}: " in self.detail
        return self.detail if has_place else f"At {self.place or f'index {self.index}'}: {self.detail}"

    @classmethod
    def of(cls, one: IncomingRecord, problem: Problem) -> Self:
        place, field_name = (text and storable(text) for text in (one.place, problem.field))
        return cls(one.position, storable(one.entity), place, problem.code, field_name, storable(problem.detail))


class IngestRefused(BridgeError):
    """Nothing of the request is stored."""

    def __init__(
        self,
        code: Literal["invalid_records", "buffer_full", "identity_changed", "idempotency_conflict", "too_many_records"],
        detail: str,
        rejected: Iterable[Rejection] = (),
    ) -> None:
        super().__init__(detail)
        self.code, self.rejected = code, list(rejected)

    @classmethod
    def of(cls, rejected: list[Rejection]) -> Self:
        first = rejected[0]
        summary = f"Nothing was stored: {len(rejected):,} of the records cannot be accepted."
        return cls("invalid_records", f"{summary} {first.located_detail}", rejected)


class _Spool:
    """A request's checked records. All but the first chunk wait on disk, so that a large one takes little memory."""

    def __init__(self) -> None:
        self._first: list[_Chunk] = []
        self._file: IO[bytes] | None = None
        self._sizes: list[int] = []

    def add(self, chunk: _Chunk) -> None:
        if not self._first:
            self._first.append(chunk)
            return
        try:
            self._file = self._file or TemporaryFile()  # noqa: SIM115
            self._sizes.append(self._file.write(msgspec.msgpack.encode(chunk)))
            self._file.flush()
        except OSError as error:
            raise StoreUnavailable(f"A request could not be spooled: {error.strerror}") from None

    def chunks(self) -> Iterator[_Chunk]:
        yield from self._first
        if self._file:
            with self._file as file:
                file.seek(0)
                yield from (_CHUNK_DECODER.decode(file.read(size)) for size in self._sizes)


@dataclass
class IngestBatch:
    """One request. Making it reads and checks all of `incoming`, so that `store` holds the write lock only for SQL.

    A `confined` sender may write only its own system's rows, and those that belong to no system. With `strict`,
    a record is rejected for any warning, and fails for any that its delivery gives.
    """

    system: System
    incoming: Iterable[IncomingRecord]
    partial: bool = False
    confined: bool = False
    most_bytes: int | None = None  # Of all records together.
    strict: bool = False
    accepted: int = 0
    rejected: list[Rejection] = field(default_factory=list)
    entities: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._spool, self._corrects, size = _Spool(), False, 0
        self._warnings = RequestWarnings(self.system)
        for pairs in batches(self._validated(), _CHUNK_RECORDS, _CHUNK_BYTES, lambda pair: pair[1].size):
            chunk: _Chunk = {}
            for name, record in pairs:
                chunk.setdefault(name, []).append(record)
                size += record.size
            if self.most_bytes and size > self.most_bytes:
                detail = f"As records, each with the names of its fields, the input exceeds {self.most_bytes:,} bytes."
                raise IngestRefused("too_many_records", f"{detail} Shorten its header, or send it in parts.")
            if self.partial or not self.rejected:
                self._spool.add(chunk)
        self._warnings.finish()

    @property
    def warnings(self) -> list[MappingWarning]:
        """Of the records, once they are stored."""
        return self._warnings.summary()

    def store(self, connection: Connection) -> None:
        self._refuse_rejected()
        known = {entity.name: entity for entity in entities.of_system(connection, self.system.name)}
        depth, new_keys = sum(entity.buffered for entity in known.values()), 0
        for chunk in self._spool.chunks():
            for name, records in chunk.items():
                if permitted := self._permitted(connection, name, self._with_warnings(name, records)):
                    entity = self._entity(connection, name, known.pop(name, None))
                    new_keys += self._add(connection, entity, permitted)
        self._refuse_rejected()
        if new_keys:
            self._check_depth(connection, depth + new_keys)

    def _validated(self) -> Iterator[tuple[str, ValidatedRecord]]:
        validators = {}
        for one in self.incoming:
            name, problem = one.entity, one.problem
            try:
                if problem is None:
                    if name not in validators:
                        validators[name] = self.system.validator(_entity_name(name))
                    record = validators[name].validate(one.record, one.position, one.place, one.origin)
                    yield name, self._warnings.checked(name, record, one.origin, one.record) if one.origin else record
                    continue
            except BadRecord as bad:
                problem = bad.problem
            self.rejected.append(Rejection.of(one, problem))

    def _with_warnings(self, name: str, records: list[ValidatedRecord]) -> list[ValidatedRecord]:
        if not (self.strict or any(record.origin for record in records)):
            return records
        is_strict, passed = self.strict or self.system.options_for(name).strict, []
        for record in records:
            warnings = self._warnings.of(name, record, record.origin) if record.origin else ()
            if warnings and is_strict:
                self._reject(name, record, strictly(warnings[0]))
            elif warnings or self.strict:
                origin = Origin(record.origin.place if record.origin else None, None, warnings, self.strict)
                passed.append(replace(record, origin=origin))
            else:
                passed.append(record)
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

    def _entity(self, connection: Connection, name: str, entity: Entity | None) -> Entity:
        system, validator = self.system.name, self.system.validator(name)
        entity = entity or entities.find(connection, system, name)
        entity = entity or entities.create(connection, system, name, validator.key_fields)
        if entity.key_fields != validator.key_fields:
            if entity.buffered or entity.guid_prefix is not None:
                raise IngestRefused("identity_changed", key_fields_changed(entity, validator.key_fields))
            entities.set_key_fields(connection, entity.id, validator.key_fields)
        if (parents := with_parents(name, entity.parents, validator.parents)) != entity.parents:
            entities.set_parents(connection, entity.id, parents)
        return entity

    def _add(self, connection: Connection, entity: Entity, records: list[ValidatedRecord]) -> int:
        """Returns how many keys are new to the buffer."""
        added = buffering.add(connection, self.system, entity, records)
        for record in added.too_large:
            detail = (
                f"Merged over what is buffered for its key, the record would exceed the limit of "
                f"{self.system.limits.record_bytes:,} bytes. Deliver or discard the buffered one first."
            )
            self._reject(entity.name, record, Problem("record_too_large", detail))
        self.accepted += len(records) - len(added.too_large)
        self.entities.add(entity.name)
        self._corrects |= added.corrects
        return added.new_keys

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
    if not re.fullmatch(ENTITY_PATTERN, name):
        raise BadRecord("invalid_entity", f"{quoted(name)} cannot be an entity. Use letters, digits and underscores.")
    return name
