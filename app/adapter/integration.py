"""The adapter that programs import."""

import asyncio
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, cast

from app.adapter.adapter_set import AdapterSet
from app.delivery.model.hooks import Hooks
from app.delivery.model.options import Overrides
from app.delivery.model.values import Write
from app.delivery.passes import integrate
from app.delivery.single_record import marshal_one
from app.ingest.batch import IngestBatch
from app.records.identity import guids
from app.records.identity.keys import reference_key
from app.records.incoming import IncomingRecord
from app.records.jsonio import Record, decode, encode
from app.records.options import AdapterOptions, MarshalHook
from app.store import entities
from app.store.keys import guid_map
from app.store.runs import problems
from app.store.runs.runs import Run, RunRequest

_ALL = 2**31 - 1  # This is the largest limit that both databases take.


class IntegrationAdapter:
    """An adapter serves one entity of one system. `options` override the configuration, under either spelling.

    Whatever sends records does so as a run of the system, and returns it with its state, counts and problems.
    """

    def __init__(self, adapter_set: AdapterSet, entity: str = "DefaultEntity", **options: Any) -> None:
        self.adapter_set = adapter_set
        self.entity: str = options.pop("Entity", entity)
        self.entity_guid_name, self.entity_id_name = f"GUID{self.entity}", f"ID{self.entity}"
        self.options = adapter_set.options.for_entity(self.entity).overridden_by(AdapterOptions(**options))
        self.adapter_set_guid_marshal_prefix = guids.set_prefix(self.options)
        self.entity_guid_marshal_prefix = guids.entity_prefix(self.entity, self.options)
        self.server_url = adapter_set.servers.url(self.options)
        self.marshaled_records: dict[str, Record] = {}
        self.deleted_records: dict[str, Record] = {}
        self._listed: dict[str, tuple[str, bytes]] = {}  # Each GUID has its key and its unedited record.
        self._marshaled_with: MarshalHook | None = None
        adapter_set.register(self)

    @property
    def meadow_schema(self) -> Record | None:
        schema = self.adapter_set.schemas.get((self.server_url, self.entity))
        return schema.document if schema else None

    @classmethod
    def get_adapter(
        cls, adapter_set: AdapterSet, entity: str, entity_prefix: str | None = None
    ) -> "IntegrationAdapter":
        """Return the set's adapter for `entity`, made with `entity_prefix` if there is none yet."""
        if known := adapter_set.adapters.get(entity):
            return cast(IntegrationAdapter, known)
        return cls(adapter_set, entity, entity_guid_marshal_prefix=entity_prefix)

    def add_source_record(self, record: Record) -> None:
        self.add_source_records([record])

    def add_source_records(self, records: Iterable[Record]) -> None:
        """Buffer all of `records` durably, or none and raise `IngestRefused`."""
        batch = self._checked(records)
        with self.adapter_set.database.writing(self.adapter_set.name) as connection:
            batch.store(connection)

    async def add_source_records_async(self, records: Iterable[Record]) -> None:
        """Buffer all of `records` or none, without blocking the event loop. Another thread iterates them."""
        batch = await asyncio.to_thread(self._checked, records)
        await batch.write(batch.store)

    def generate_meadow_guid_from_external_guid(self, external_guid: object) -> str:
        """Return the key's GUID in the map. A key that is not there yet gets this one, unless a run finds it taken or,
        if no schema has been fetched so far, too long for the column."""
        key = reference_key(_as_posted(external_guid), self.options.key_fields, self.entity_guid_name)
        with self.adapter_set.database.reading() as connection:
            entity = entities.find(connection, self.adapter_set.name, self.entity)
            entry = guid_map.by_keys(connection, entity.id, [key]).get(key) if entity else None
        if entry:
            return entry.guid
        schema = self.adapter_set.schemas.get((self.server_url, self.entity))
        if schema and schema.guid_column:
            return guids.GuidRule.of(self.entity, self.options, schema.guid_column.size).preferred(key)
        return guids.GuidRule.before_schema(self.entity, self.options).preferred(key)

    async def marshal_record(self, source_record: Record, marshal_extra_data: MarshalHook | None = None) -> Record:
        """Return the record as it would be sent, or raise `BadRecord`. Nothing is stored."""
        hooks = Hooks(marshal_extra_data or self.options.marshal_hook)
        return await marshal_one(self.adapter_set.as_seen_by(self), self.entity, _as_posted(source_record), hooks)

    async def marshal_source_records(self, marshal_extra_data: MarshalHook | None = None) -> Run:
        """Fill `marshaled_records` and `deleted_records`, by GUID, from the buffer, in a dry run."""
        self.marshaled_records, self.deleted_records, self._listed = {}, {}, {}
        self._marshaled_with = marshal_extra_data

        def keep(_: str, write: Write, payload: Record) -> None:
            (self.deleted_records if write.taken.is_delete else self.marshaled_records)[write.entry.guid] = payload
            self._listed[write.entry.guid] = (write.entry.key, encode(payload))

        return await self._run(Overrides(marshal_extra_data, on_payload=keep), dry_run=True, force=True)

    async def integrate_records(self, marshal_extra_data: MarshalHook | None = None, *, force: bool = False) -> Run:
        return await self._run(Overrides(marshal_extra_data), force=force)

    async def upsert_single_record(self, record_guid: str) -> Run:
        """Send the buffered record that `marshal_source_records` listed under this GUID, with any edit made there."""
        return await self._upsert([record_guid], bulk=False)

    async def upsert_bulk_records(self, record_guids: Iterable[str]) -> Run:
        return await self._upsert(record_guids, bulk=True)

    def _checked(self, records: Iterable[Record]) -> IngestBatch:
        incoming = (IncomingRecord(at, self.entity, _as_posted(record)) for at, record in enumerate(records))
        return IngestBatch(self.adapter_set.as_seen_by(self), incoming)

    async def _upsert(self, record_guids: Iterable[str], *, bulk: bool) -> Run:
        keys, edits = [], dict[str, MarshalHook]()
        for guid in dict.fromkeys(record_guids):
            if guid not in self._listed:
                raise LookupError(f"marshal_source_records() has not listed the GUID {guid!r}.")
            key, listed = self._listed[guid]
            keys.append(key)
            if guid in self.marshaled_records and _as_posted(edited := self.marshaled_records[guid]) != decode(listed):
                edits[key] = partial(_repeat_edit, decode(listed), edited)
        return await self._run(Overrides(self._marshaled_with, {self.entity: keys}, bulk, edits=edits), force=True)

    async def _run(self, overrides: Overrides, *, dry_run: bool = False, force: bool = False) -> Run:
        request = RunRequest(entities=[self.entity], dry_run=dry_run, force=force)
        work = partial(integrate, self.adapter_set.as_seen_by(self), overrides=overrides)
        run = await self.adapter_set.conduct(self.adapter_set.name, request, work)
        return replace(run, problems=await self.adapter_set.database.read(problems.page, run.id, 0, _ALL))


def _repeat_edit(listed: Record, edited: Record, _source: Record, marshaled: Record) -> None:
    """Only what the program changed counts, so that links and newer posts are still marshaled afresh."""
    for name in listed.keys() - edited.keys():
        marshaled.pop(name, None)
    marshaled |= {
        name: value for name, value in edited.items() if name not in listed or _as_posted(value) != listed[name]
    }


def _as_posted(value: object) -> Any:
    """Floats, dates and the like become what HTTP would bring. What JSON cannot hold is left to be refused."""
    try:
        return decode(encode(value))
    except (TypeError, UnicodeEncodeError, RecursionError):
        return value
