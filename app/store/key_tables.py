"""Every table that holds a key or its content, with what erasing, forgetting and discarding do to it.

A new table goes into `KEY_TABLES` or `WITHOUT_KEYS`, or a test fails.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection, Select, Table, delete, select

from app.records.identity.keys import addressed_guid, reference_key
from app.records.problems import BadRecord
from app.store import entities, events, receipts, tables
from app.store.buffer import buffer
from app.store.buffer.buffer import Discarded, Selection
from app.store.entities import Entity
from app.store.keys import aliases, guid_map, history, kept, known_keys, versions
from app.store.keys.key_sets import erased_keys, rounded_keys, skipped
from app.store.runs import problems, progress

ERASED = "The detail was erased."


class Erasure(NamedTuple):
    """`event_ids` are unmapped events that hold these keys. A delete may need `match_fields` to find its row."""

    entity: Entity
    keys: Sequence[str]
    event_ids: Sequence[int] = ()
    match_fields: Sequence[str] = ()


_KeyStep = Callable[[Connection, int, Sequence[str]], int | None]


@dataclass(frozen=True)
class KeyTable:
    """`companions` change with `table`. A step that is None has nothing to do there, and one may return its count.

    `erase` removes content and leaves the key. `forget` removes keys that leave the map, and `clear` all of an
    entity's. `discard` is given the slots of buffered records that are about to be dropped unsent.
    """

    table: Table
    companions: Sequence[Table] = ()
    erase: Callable[[Connection, Erasure], int | None] | None = None
    forget: _KeyStep | None = None
    clear: Callable[[Connection, int], int | None] | None = None
    discard: Callable[[Connection, Select[str]], None] | None = None


def _by_keys(step: _KeyStep) -> Callable[[Connection, Erasure], int | None]:
    return lambda connection, erasure: step(connection, erasure.entity.id, erasure.keys)


def _clear(table: Table, connection: Connection, entity_id: int) -> None:
    connection.execute(delete(table).where(table.c.entity_id == entity_id))


def _erase_buffered(connection: Connection, erasure: Erasure) -> int:
    """A delete stays, since an erasure usually comes with one, and the row must still go. So does a merge."""
    entity, keys = erasure.entity, erasure.keys
    with_rows = {key for key, entry in guid_map.by_keys(connection, entity.id, keys).items() if entry.id}
    for key in keys:
        buffer.strip(connection, entity, key, () if key in with_rows else erasure.match_fields, ERASED)
    records = [row.key for row in buffer.fetch(connection, entity.id, keys) if not (row.is_delete or row.is_merge)]
    dropped = discard(connection, entity.id, Selection(keys=records))
    return dropped.discarded + dropped.in_flight


def _erase_problems(connection: Connection, erasure: Erasure) -> None:
    problems.replace_details(connection, erasure.entity.system, erasure.entity.name, erasure.keys, ERASED)


def _erase_samples(connection: Connection, erasure: Erasure) -> None:
    """Samples do not say whose values they show, so all of the entity's go."""
    progress.remove_samples(connection, erasure.entity.system, erasure.entity.name)


def _erase_receipts(connection: Connection, erasure: Erasure) -> None:
    """Stored replies do not say whose values they quote, so all of the entity's details go."""
    receipts.replace_details(connection, erasure.entity.system, erasure.entity.name, ERASED)


def _erase_events(connection: Connection, erasure: Erasure) -> int:
    mapped = events.of_keys(connection, erasure.entity.system, erasure.entity.name, erasure.keys)
    return events.remove(connection, [*erasure.event_ids, *(found.event_id for found in mapped)])


KEY_TABLES = (
    KeyTable(tables.buffer, erase=_erase_buffered),
    KeyTable(tables.kept, [tables.links], _by_keys(kept.remove_content), kept.remove, kept.remove_all),
    KeyTable(tables.guid_map, [], _by_keys(guid_map.forget_content), guid_map.forget_keys, guid_map.forget),
    KeyTable(
        tables.versions,
        [tables.list_versions, tables.list_members],
        _by_keys(versions.remove_content),
        versions.remove,
        versions.remove_all,
        versions.take_back,
    ),
    KeyTable(tables.aliases, forget=aliases.forget, clear=partial(_clear, tables.aliases)),
    KeyTable(tables.history, erase=_by_keys(history.remove_content)),
    KeyTable(tables.problems, [tables.problem_groups], _erase_problems),
    KeyTable(tables.run_entities, erase=_erase_samples),
    KeyTable(tables.receipts, erase=_erase_receipts),
    KeyTable(tables.events, [tables.event_headers, tables.event_keys], _erase_events),
    KeyTable(tables.stated_fields, clear=partial(_clear, tables.stated_fields)),
    KeyTable(tables.skipped, forget=skipped.remove, clear=skipped.remove_all),
    KeyTable(tables.erased_keys, erase=_by_keys(erased_keys.add), clear=erased_keys.remove_all),
    KeyTable(tables.rounded_keys, clear=rounded_keys.remove_all),
    KeyTable(tables.wakeups, clear=partial(_clear, tables.wakeups)),
    KeyTable(tables.snapshot_keys),  # The source has the key whatever we drop, so the snapshot must not remove its row.
)
WITHOUT_KEYS = (
    tables.entities,
    tables.snapshots,
    tables.runs,
    tables.problem_ranges,
    tables.notifications,
    tables.reported_troubles,
    tables.accepting_settings,
    tables.saved_mappings,
    tables.totals,
    tables.job_schema,
)


def stored_keys(connection: Connection, entity: Entity, spellings: Iterable[str]) -> list[str]:
    """Respell keys as they are stored: a composite key's parts may have any order, and `_GUID:…` may name a key."""
    keys = []
    for key in spellings:
        if (guid := addressed_guid(key)) is None:
            with suppress(BadRecord):
                key = reference_key(key, entity.key_fields, "key")
            key = known_keys.respelled_keys(connection, entity.id, [key]).get(key, key)
        elif not buffer.heads(connection, entity.id, [key]):
            holders = [entry.key for entry in guid_map.by_guid(connection, entity, guid)]
            key = key if key in holders else next(iter(holders), key)
        keys.append(key)
    return list(dict.fromkeys(keys))


def with_merged(connection: Connection, entity: Entity, keys: list[str]) -> list[str]:
    """Add the keys that these were merged into, under which their rows and later posts are stored."""
    targets = aliases.resolve(connection, entity.system, entity.name, keys) if entity.has_aliases else {}
    return list(dict.fromkeys([*keys, *targets.values()]))


def erase(connection: Connection, erasure: Erasure) -> dict[Table, int]:
    """Returns how many rows of each table lost content, where that is counted."""
    return {held.table: held.erase(connection, erasure) or 0 for held in KEY_TABLES if held.erase}


def forget(connection: Connection, entity_id: int, keys: Sequence[str] | None, *, keep_versions: bool = False) -> int:
    """Those keys leave the map, or all of the entity's. Returns how many it had. Their history stays."""
    counts = {
        held.table: held.clear(connection, entity_id) if keys is None else held.forget(connection, entity_id, keys)
        for held in KEY_TABLES
        if held.forget and held.clear and not (keep_versions and held.table is tables.versions)
    }
    return max(counts[tables.guid_map] or 0, counts[tables.aliases] or 0)


def clear(connection: Connection, entity_id: int) -> None:
    """Call this before an entity is removed, since another may get its ID."""
    for held in KEY_TABLES:
        if held.clear:
            held.clear(connection, entity_id)


def discard(connection: Connection, entity_id: int, selection: Selection) -> Discarded:
    changes: Counter[str] = Counter()
    in_flight = 0
    for state, part in buffer.parts(entity_id, selection):
        sent = buffer.remove(connection, part & tables.buffer.c.sent)
        for held in KEY_TABLES:
            if held.discard:
                held.discard(connection, select(tables.buffer.c.slot).where(part))
        changes[state] = -sent - buffer.remove(connection, part)
        in_flight += sent
    entities.advance(connection, entity_id, Counter({**changes, "discards": -changes.total()}))
    return Discarded(-changes.total() - in_flight, in_flight)
