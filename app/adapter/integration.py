"""The adapter that programs import, and that the service's runs use."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import Any

from app.adapter.adapter_set import AdapterSet
from app.adapter.delivery import Delivery, Overrides
from app.adapter.identity import Locator
from app.adapter.intake import Intake
from app.adapter.items import Item
from app.adapter.journal import Journal
from app.adapter.links import Links
from app.adapter.preparation import Preparation
from app.meadow.lifeline import Lifeline
from app.records import guids
from app.records.jsonio import Record, decode, encode
from app.records.keys import reference_key
from app.records.offers import Offer
from app.records.options import LONGEST_GUID, AdapterOptions, MarshalHook
from app.records.problems import BadRecord
from app.store import entities, guid_map
from app.store.runs import Run, RunRequest


class IntegrationAdapter:
    """One entity of one system. `options` override the configuration, under either spelling of their names.

    Whatever sends records does so as a run of the system, and returns it with its state and counts.
    """

    def __init__(self, adapter_set: AdapterSet, entity: str = "DefaultEntity", **options: Any) -> None:
        self.adapter_set = adapter_set
        self.entity: str = options.pop("Entity", entity)
        self.entity_guid_name, self.entity_id_name = f"GUID{self.entity}", f"ID{self.entity}"
        self.options = adapter_set.options.for_entity(self.entity).overridden_by(AdapterOptions(**options))
        self.adapter_set_guid_marshal_prefix = guids.set_prefix(self.options)
        self.entity_guid_marshal_prefix = guids.entity_prefix(self.entity, self.options)
        self.guid_prefix = guids.guid_prefix(self.entity, self.options)
        self.server_url = adapter_set.servers.url(self.options)
        self.meadow_schema: Record | None = None
        self.marshaled_records: dict[str, Record] = {}
        self.deleted_records: dict[str, Record] = {}
        self._marshaled_keys: dict[str, str] = {}
        self._marshaled_with: MarshalHook | None = None
        self._rule = guids.GuidRule.of(self.entity, self.options, LONGEST_GUID)  # Until the schema is known.
        adapter_set.register(self)

    @classmethod
    def get_adapter(
        cls, adapter_set: AdapterSet, entity: str, entity_prefix: str | None = None
    ) -> "IntegrationAdapter":
        """The set's adapter for `entity`, made with `entity_prefix` if there is none yet."""
        return adapter_set.adapters.get(entity) or cls(adapter_set, entity, entity_guid_marshal_prefix=entity_prefix)

    def add_source_record(self, record: Record) -> None:
        self.add_source_records([record])

    def add_source_records(self, records: Iterable[Record]) -> None:
        """Buffer all of `records` durably, or none and raise `IngestRefused`."""
        offers = (Offer(position, self.entity, _as_posted(record)) for position, record in enumerate(records))
        with self.adapter_set.database.writing(self.adapter_set.name) as connection:
            Intake(self.adapter_set, offers).store(connection)

    def generate_meadow_guid_from_external_guid(self, external_guid: object) -> str:
        """The key's GUID in the map. A key that is not there yet gets this one, unless a run finds it taken or,
        if no schema has been fetched so far, too long for the column."""
        key = reference_key(_as_posted(external_guid), self.options.key_fields, self.entity_guid_name)
        with self.adapter_set.database.reading() as connection:
            entity = entities.find(connection, self.adapter_set.name, self.entity)
            entry = guid_map.by_keys(connection, entity.id, [key]).get(key) if entity else None
        return entry.guid if entry else self._rule.preferred(key)

    async def marshal_record(self, source_record: Record, marshal_extra_data: MarshalHook | None = None) -> Record:
        """The record as it would be sent, or `BadRecord`. Nothing is stored."""
        admitted = self.adapter_set.admission(self.entity).admit(_as_posted(source_record))
        links = Links(self.adapter_set, Lifeline())
        locator = await self.connect(links)
        preparation = Preparation(locator, self.options, marshal_extra_data or self.options.marshal_hook)
        entity = await self.adapter_set.database.read(entities.find, self.adapter_set.name, self.entity)
        entries = await self.adapter_set.database.read(guid_map.by_keys, entity.id, [admitted.key]) if entity else {}
        item = Item(admitted.key, entries.get(admitted.key), text=admitted.text)
        preparation.draft([item])
        gaps = await links.resolve([item])
        if gaps and self.options.on_missing_reference != "omit":
            item.conclude("failed", gaps[item][0].problem("error", "Deliver it first."))
        if item.problem is None:
            await asyncio.to_thread(preparation.finish, [item], skip_unchanged=False)
        if item.problem:
            raise BadRecord(item.problem.code, item.problem.detail, item.problem.field)
        return {
            self.entity_guid_name: item.entry.guid if item.entry else locator.rule.preferred(item.key),
            **item.values,
        }

    async def marshal_source_records(self, marshal_extra_data: MarshalHook | None = None) -> Run:
        """Fill `marshaled_records` and `deleted_records`, by GUID, from the buffer, in a dry run."""
        self.marshaled_records, self.deleted_records, self._marshaled_keys = {}, {}, {}
        self._marshaled_with = marshal_extra_data

        def keep(item: Item, payload: Record) -> None:
            (self.deleted_records if item.is_delete else self.marshaled_records)[item.guid] = payload
            self._marshaled_keys[item.guid] = item.key

        return await self._run(Overrides(marshal_extra_data, on_rehearsed=keep), dry_run=True, force=True)

    async def integrate_records(self, marshal_extra_data: MarshalHook | None = None, *, force: bool = False) -> Run:
        return await self._run(Overrides(marshal_extra_data), force=force)

    async def upsert_single_record(self, record_guid: str) -> Run:
        """Send the buffered record that `marshal_source_records` listed under this GUID."""
        return await self._run(Overrides(self._marshaled_with, self._keys_of([record_guid]), bulk=False), force=True)

    async def upsert_bulk_records(self, record_guids: Iterable[str]) -> Run:
        return await self._run(Overrides(self._marshaled_with, self._keys_of(record_guids), bulk=True), force=True)

    async def connect(self, links: Links) -> Locator:
        """Fetch the schema, once for each run."""
        locator = await links.locator(self.adapter_set.name, self.entity)
        self.meadow_schema, self._rule = locator.reader.schema.document, locator.rule
        return locator

    def _keys_of(self, record_guids: Iterable[str]) -> list[str]:
        try:
            return [self._marshaled_keys[guid] for guid in dict.fromkeys(record_guids)]
        except KeyError as unknown:
            raise LookupError(f"marshal_source_records() has not listed the GUID {unknown}.") from None

    async def _run(self, overrides: Overrides, *, dry_run: bool = False, force: bool = False) -> Run:
        request = RunRequest(entities=[self.entity], dry_run=dry_run, force=force)
        work = partial(integrate, self.adapter_set, overrides=overrides)
        return await self.adapter_set.conduct(self.adapter_set.name, request, work)


async def integrate(adapter_set: AdapterSet, journal: Journal, overrides: Overrides | None = None) -> None:
    """Deliver what the journal's run asks for, through each entity's adapter."""
    adapter_for = partial(IntegrationAdapter.get_adapter, adapter_set)
    await Delivery(adapter_set, journal, adapter_for, overrides or Overrides()).run()


def _as_posted(value: object) -> Any:
    """Floats, dates and the like, as they would have come over HTTP. What JSON cannot hold is left to be refused."""
    try:
        return decode(encode(value))
    except (TypeError, UnicodeEncodeError, RecursionError):
        return value
