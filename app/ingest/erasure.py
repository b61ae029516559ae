"""Erases the content of keys, under every spelling and from the events too."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from app.ingest.buffering.aliases import own_keys
from app.ingest.events.mapped import Feed
from app.ingest.events.replay import mapped_again
from app.ingest.refusals import IngestRefused
from app.records.identity.keys import ADDRESS_MARK, addressed_guid, reference_key
from app.records.incoming import ValidatedRecord
from app.records.problems import BadRecord
from app.store import Connection, entities, events, key_tables, tables, unused_entities
from app.store.buffer import buffer
from app.store.entities import Entity
from app.store.events import KeptEvent
from app.store.key_tables import Erasure
from app.store.keys import aliases, guid_map, history
from app.store.runs import runs
from app.systems import System

_EVENTS_AT_ONCE = 500


@dataclass(frozen=True)
class Erased:
    """It counts the kept records, writes of the history, buffered records and events that lost their content.

    `events_to_check` are the IDs of rejected events that stay: those that delete one of the keys, and those that
    cannot be mapped far enough to tell whose they are.
    """

    records: int
    writes: int
    buffered: int
    events: int
    events_to_check: list[int]


async def erase(system: System, feed: Feed | None, name: str, spellings: Sequence[str]) -> Erased:
    """Raises `BadRecord` for a text that cannot be a key of the entity, since nothing would be erased for it."""
    keys = await system.database.write(system.name, _all_spellings, system, name, spellings)
    search = _EventSearch(system, feed or Feed(()), name, keys)
    after = 0
    while page := (await system.database.read(events.page, system.name, events.ALL, after, _EVENTS_AT_ONCE))[0]:
        await asyncio.to_thread(search.look_through, page)
        after = page[-1].id

    def write(connection: Connection) -> Erased:
        entity = _entity(connection, system, name)
        if _is_in_use(connection, entity, keys):
            raise IngestRefused("run_in_progress", "A run may be using that content. Wait for it to end, or cancel it.")
        erasure = Erasure(entity, keys, search.holding, system.options_for(name).match_fields)
        counts = key_tables.erase(connection, erasure)
        unused_entities.remove(connection, system.name)
        counted = (tables.kept, tables.history, tables.buffer, tables.events)
        records, writes, buffered, removed = (counts[table] for table in counted)
        return Erased(records, writes, buffered, removed, search.to_check)

    return await system.database.write(system.name, write)


def _entity(connection: Connection, system: System, name: str) -> Entity:
    """An entity that has left the lists may still be quoted by problems and events, so it returns for a moment."""
    found = entities.find(connection, system.name, name)
    return found or entities.create(connection, system.name, name, system.validator(name).key_fields)


def _all_spellings(connection: Connection, system: System, name: str, spellings: Sequence[str]) -> list[str]:
    """A row that was also posted to by its GUID has content under both its key and that address.

    The keys that were merged into one stand for the same person or thing.
    """
    entity, rule = _entity(connection, system, name), system.guid_rule(name)
    keys = [key if addressed_guid(key) else reference_key(key, entity.key_fields, "key") for key in spellings]
    keys += (key for pair in own_keys(connection, entity, rule, keys).items() for key in pair)
    keys += history.present_keys(connection, entity.id, keys) if entity.has_aliases else ()
    keys = key_tables.with_merged(connection, entity, keys)
    keys += (alias for merged in aliases.leading_to(connection, entity, keys).values() for alias in merged)
    entries = guid_map.by_keys(connection, entity.id, keys)
    guids = [guid for key in keys for guid in ([entries[key].guid] if key in entries else rule.adoptable(key))]
    return list(dict.fromkeys([*keys, *(ADDRESS_MARK + guid for guid in guids if entity.has_addresses)]))


def _is_in_use(connection: Connection, entity: Entity, keys: Sequence[str]) -> bool:
    """A run may hold content of those keys in memory, and would store it again afterwards."""
    running = [request for request in runs.running(connection, entity.system) if request.kind != "clone"]
    is_taken = bool(buffer.heads(connection, entity.id, keys)) or guid_map.is_in_flight(connection, entity.id, keys)
    return any(is_taken or not request.delivers for request in running)


class _EventSearch:
    """Only the mappings can tell whose an event is, since the text "7" may as well be another record's quantity."""

    def __init__(self, system: System, feed: Feed, entity: str, keys: Collection[str]) -> None:
        self.holding, self.to_check = list[int](), list[int]()
        self._system, self._entity, self._keys = system, entity, set(keys)
        self._feed = replace(feed, mappings=[mapping.without("Version", "Within") for mapping in feed.mappings])
        self._unfiltered = replace(feed, mappings=[mapping.without("Where") for mapping in self._feed.mappings])

    def look_through(self, page: Sequence[KeptEvent]) -> None:
        """An ignored event is read as if no Where had left it out, since a later mapping could take it."""
        for event in page:
            feed = self._unfiltered if event.state == "ignored" else self._feed
            found = self._records(event, feed) or self._records(event, replace(feed, hook=None))
            ours = [record for entity, record in found if entity == self._entity and record.key in self._keys]
            if ours and not (event.state == "rejected" and any(record.is_delete for record in ours)):
                self.holding.append(event.id)
            elif event.state == "rejected" and (ours or not found):
                self.to_check.append(event.id)

    def _records(self, event: KeptEvent, feed: Feed) -> list[tuple[str, ValidatedRecord]]:
        mapped, found = mapped_again(self._system, feed, event), []
        for incoming in mapped.incoming():
            try:
                found.append((incoming.entity, self._system.validator(incoming.entity).identity_of(incoming.record)))
            except BadRecord:
                continue
        return found
