"""Offers enter a system's buffers, all or nothing."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Literal, Self

from msgspec.structs import replace

from app.adapter.adapter_set import AdapterSet
from app.records.admission import MIB, Admitted
from app.records.batches import batches
from app.records.keys import addressed_guid
from app.records.offers import Offer
from app.records.options import ENTITY_PATTERN
from app.records.problems import BadRecord, Problem, quoted, storable
from app.store import Connection, buffer, entities, guid_map
from app.store.entities import Entity

_CHUNK_RECORDS = 2000
_CHUNK_BYTES = 4 * MIB


@dataclass(frozen=True)
class Rejection:
    index: int
    entity: str
    place: str | None
    code: str
    field: str | None
    detail: str

    @classmethod
    def of(cls, offer: Offer, problem: Problem) -> Self:
        place, field_name = (text and storable(text) for text in (offer.place, problem.field))
        return cls(offer.position, storable(offer.entity), place, problem.code, field_name, storable(problem.detail))


class IngestRefused(Exception):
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
        return cls("invalid_records", f"{summary} At {first.place or f'index {first.index}'}: {first.detail}", rejected)


@dataclass
class Intake:
    """One request. Its first chunk is checked at once, so that a small request holds no lock meanwhile;
    the rest is read as it is stored, so that a large one takes little memory."""

    adapter_set: AdapterSet
    offers: Iterable[Offer]
    partial: bool = False
    accepted: int = 0
    rejected: list[Rejection] = field(default_factory=list)
    entities: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        chunks = batches(self._admitted(), _CHUNK_RECORDS, _CHUNK_BYTES, lambda pair: pair[1].size)
        self._chunks = chain(list(islice(chunks, 1)), chunks)

    def store(self, connection: Connection) -> None:
        for chunk in self._chunks:
            by_entity: defaultdict[str, list[Admitted]] = defaultdict(list)
            for name, record in chunk:
                by_entity[name].append(record)
            for name, records in by_entity.items() if self.partial or not self.rejected else ():
                self._store(connection, name, records)
        if self.rejected and not self.partial:
            raise IngestRefused.of(self.rejected)

    def _admitted(self) -> Iterator[tuple[str, Admitted]]:
        admissions = {}
        for offer in self.offers:
            name, problem = offer.entity, offer.problem
            try:
                if problem is None:
                    if name not in admissions:
                        admissions[name] = self.adapter_set.admission(_entity_name(name))
                    yield name, admissions[name].admit(offer.record)
                    continue
            except BadRecord as bad:
                problem = bad.problem
            self.rejected.append(Rejection.of(offer, problem))

    def _store(self, connection: Connection, name: str, records: list[Admitted]) -> None:
        system, admission = self.adapter_set.name, self.adapter_set.admission(name)
        known = entities.of_system(connection, system)
        depth, limit = sum(entity.buffered for entity in known), self.adapter_set.limits.buffer_depth
        if depth + len(records) > limit:
            detail = f"The buffers of {system} would exceed {limit:,} records. Start a run, then send these again."
            raise IngestRefused("buffer_full", detail)
        entity = next((entity for entity in known if entity.name == name), None)
        entity = entity or entities.create(connection, system, name, admission.key_fields)
        if entity.key_fields != admission.key_fields:
            if entity.buffered or entity.guid_prefix is not None:
                raise IngestRefused("identity_changed", key_fields_changed(entity, admission.key_fields))
            entities.set_key_fields(connection, entity.id, admission.key_fields)
        if not admission.parents <= entity.parents:
            entities.set_parents(connection, entity.id, entity.parents | admission.parents)
        records, merge = _under_own_keys(connection, entity, records), admission.fields.merge
        replacing = self.adapter_set.options_for(name).perform_deletes
        buffer.add(connection, entity.id, entity.last_version, records, merge, deletes_replace=replacing)
        self.accepted += len(records)
        self.entities.add(name)


def key_fields_changed(entity: Entity, key_fields: list[str]) -> str:
    return (
        f"KeyFields of {entity.name} changed from {quoted(entity.key_fields)} to {quoted(key_fields)}. The same record "
        "would get another key, and so a duplicate row. Restore the setting, or have an admin discard this entity's "
        "buffer and forget its GUID map."
    )


def _entity_name(name: str) -> str:
    if not re.fullmatch(ENTITY_PATTERN, name):
        raise BadRecord("invalid_entity", f"{quoted(name)} cannot be an entity. Use letters, digits and underscores.")
    return name


def _under_own_keys(connection: Connection, entity: Entity, records: list[Admitted]) -> list[Admitted]:
    """A record that addresses one of our own rows by its GUID queues under that row's key, and so keeps its order."""
    addresses = {guid: record.key for record in records if (guid := addressed_guid(record.key)) is not None}
    if not addresses:
        return records
    holders = chain.from_iterable(guid_map.owners(connection, entity.name, addresses).values())
    own = {
        addresses[owner.guid]: owner.key
        for owner in holders
        if owner.entity_id == entity.id and owner.guid in addresses
    }
    return [replace(record, key=own.get(record.key, record.key)) for record in records]
