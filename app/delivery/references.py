"""Stage 3: references become the IDs of their parents."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence

from app.delivery.finder import KeyQuery, Location
from app.delivery.finders import RowFinders
from app.delivery.guid_choice import row_of
from app.delivery.owners import Owners, read_owners
from app.delivery.remembering import after_lookup
from app.delivery.values import Drafted, Linked, MissingParent, Result
from app.meadow.reads import MeadowRow
from app.records.fields import Reference
from app.records.keys import ADDRESS_MARK, canonical_key, reference_key
from app.records.problems import BadRecord, Parent, Problem
from app.records.rounded_keys import rounded_key
from app.store import entities, guid_map
from app.store.entities import Entity
from app.store.guid_map import Entry
from app.systems import System

# Gets the entries that Meadow has contradicted, each with its correction.
OnStale = Callable[[Entity, list[tuple[Entry, Entry]]], Awaitable[None]]
_Links = list[tuple[Reference, Parent | None]]  # None is a blank reference, which clears the link.
_Found = Mapping[Parent, int | Problem | None]

_MOST_CACHED = 20_000
_MISNAMED = " If the field means another entity, name that one in References."


class ReferenceResolver:
    """One run's knowledge of parents. It checks each with Meadow once, or takes it from the run's own deliveries."""

    def __init__(self, system: System, finders: RowFinders, on_stale: OnStale | None = None) -> None:
        self._system, self._finders, self._on_stale = system, finders, on_stale
        self._cached: defaultdict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        self._assumed: dict[Parent, int | None] = {}

    async def resolve(self, records: Sequence[Drafted]) -> tuple[list[Linked], list[Result]]:
        wanted: list[tuple[Drafted, _Links]] = []
        linked, failed = [], []
        for record in records:
            try:
                wanted.append((record, [(one, self._parent(one, value)) for one, value in record.references]))
            except BadRecord as bad:
                failed.append(record.taken.result("failed", bad.problem))
        found = await self._ids(self._rounded_keys(wanted))
        for record, links in wanted:
            try:
                linked.append(_linked(record, links, found))
            except BadRecord as bad:
                failed.append(record.taken.result("failed", bad.problem))
        return linked, failed

    async def row_ids(self, parents: Iterable[Parent]) -> dict[Parent, int]:
        """For links that exist already, to which a deleted parent is still the right one."""
        known = (parent for parent in parents if parent.system in self._system.systems)
        found = await self._ids(dict.fromkeys(known), deleted_too=True)
        return {parent: row_id for parent, row_id in found.items() if isinstance(row_id, int)}

    def forget(self) -> None:
        self._cached.clear()

    def learn(self, entity: str, results: Iterable[Result]) -> None:
        cached = self._cached[self._system.name, entity]
        for result in results:
            if result.outcome == "deleted":
                cached.clear()  # The row may be cached under its GUID as well as under its key.
            elif result.outcome in ("created", "updated") and result.entry and len(cached) < _MOST_CACHED:
                cached[result.key] = result.entry.id or 0

    def assume(self, entity: str, entry: Entry) -> None:
        """Take `entry` for the truth whatever Meadow says, as a dry run must for what it would have written."""
        for key in (entry.key, ADDRESS_MARK + entry.guid):
            self._assumed[Parent(self._system.name, entity, key)] = entry.id if entry.is_live else None

    def _parent(self, reference: Reference, value: object) -> Parent | None:
        if value is None or (isinstance(value, str) and not value.strip()):
            return None
        system = reference.system or self._system.name
        if reference.by_guid:
            return Parent(system, reference.entity, ADDRESS_MARK + canonical_key(value, reference.field))
        if system not in self._system.systems:
            detail = f"References names the system {system}, which is not configured."
            raise BadRecord("unknown_system", detail, reference.field)
        key_fields = self._system.systems[system].options_for(reference.entity).key_fields
        return Parent(system, reference.entity, reference_key(value, key_fields, reference.field))

    def _rounded_keys(self, wanted: Iterable[tuple[Drafted, _Links]]) -> dict[Parent, str | None]:
        """Every parent, with its key's rounded form if a child gives one."""
        parents: dict[Parent, str | None] = {}
        for record, links in wanted:
            for parent in (parent for _, parent in links if parent):
                if record.taken.roundings:
                    composite = bool(self._system.systems[parent.system].options_for(parent.entity).key_fields)
                    parents[parent] = rounded_key(parent.key, record.taken.roundings, composite=composite)
                else:
                    parents.setdefault(parent)
        return parents

    async def _ids(self, parents: Mapping[Parent, str | None], *, deleted_too: bool = False) -> _Found:
        ids: dict[Parent, int | Problem | None] = {}
        unknown: defaultdict[tuple[str, str], list[Parent]] = defaultdict(list)
        for parent in parents:
            if parent in self._assumed:
                ids[parent] = self._assumed[parent]
            elif row_id := self._cached[parent.system, parent.entity].get(parent.key):
                ids[parent] = row_id
            else:
                unknown[parent.system, parent.entity].append(parent)
        for (system, entity), group in unknown.items():
            try:
                rows = await self._look_up(system, entity, {parent.key: parents[parent] for parent in group})
            except BadRecord as unusable:
                ids |= dict.fromkeys(group, unusable.problem)
                continue
            found = {key: row.id for key, row in rows.items() if not row.deleted}
            usable = {key: row.id for key, row in rows.items()} if deleted_too else found
            ids |= {parent: usable.get(parent.key) for parent in group}
            cached = self._cached[system, entity]
            if len(cached) + len(found) > _MOST_CACHED:
                cached.clear()
            cached |= found
        return ids

    async def _look_up(self, system: str, name: str, rounded_keys: Mapping[str, str | None]) -> dict[str, MeadowRow]:
        finder, database = await self._finders.of(system, name), self._system.database
        entity = await database.read(entities.find, system, name)
        entries = await database.read(guid_map.by_keys, entity.id, rounded_keys) if entity else {}
        locations = await finder.locate([KeyQuery(key, entries.get(key), rounded_keys[key]) for key in rounded_keys])
        if entity and self._on_stale and (stale := _stale_entries(locations)):
            await self._on_stale(entity, stale)
        owners = Owners(entity.id if entity else None, {})
        if adopting := [one for one in locations if not one.row and (one.rounded_rows or any(one.by_guid.values()))]:
            owners = await database.read(read_owners, name, owners.entity_id, adopting)
        # A row that was undeleted for an unconfirmed write may be deleted again, so it counts as deleted.
        restoring = await database.read(guid_map.restoring_guids, name)
        rows = {one.key: row for one in locations if (row := row_of(one, owners))}
        return {key: row._replace(deleted=True) if row.guid in restoring else row for key, row in rows.items()}


def _linked(record: Drafted, links: _Links, found: _Found) -> Linked:
    if not links:
        return Linked(record.taken, record.values, record.warnings)
    values, missing = dict(record.values), []
    for reference, parent in links:
        row_id = found[parent] if parent else 0
        if isinstance(row_id, Problem):
            hint = _MISNAMED if row_id.code == "unknown_entity" else ""
            raise BadRecord(row_id.code, row_id.detail + hint, reference.field)
        if parent and row_id is None:
            missing.append(MissingParent(reference, parent))
        else:
            values[reference.column] = row_id
    resolved = {reference.column: parent for reference, parent in links if parent and found[parent]}
    return Linked(record.taken, values, record.warnings, resolved, missing)


def _stale_entries(locations: Iterable[Location]) -> list[tuple[Entry, Entry]]:
    compared = (
        (one.entry, after_lookup(one.entry, one.row)) for one in locations if one.entry and not one.entry.restoring
    )
    return [(old, new) for old, new in compared if old != new]
