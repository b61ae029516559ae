"""Stage 3: references become the IDs of their parents."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence

from app.delivery.links.references_by_value import Asked, ValueParent, ValueReferences, asked
from app.delivery.locate.finder import KeyQuery, Location
from app.delivery.locate.finders import RowFinders
from app.delivery.locate.guid_choice import row_of
from app.delivery.locate.owners import Owners, read_owners
from app.delivery.locate.value_finder import ValueFinder
from app.delivery.model.remembering import after_lookup
from app.delivery.model.values import Drafted, Linked, MissingParent, Result
from app.meadow.reads import MeadowRow
from app.records.codes import Code
from app.records.fields import Reference
from app.records.identity.keys import ADDRESS_MARK, canonical_key, reference_key
from app.records.identity.rounded_keys import rounded_key
from app.records.problems import BadRecord, Parent, Problem
from app.records.values.conversion import is_blank
from app.store import entities
from app.store.entities import Entity
from app.store.keys import guid_map
from app.store.keys.guid_map import Entry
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
        self.values = ValueFinder()
        self._by_value = ValueReferences(system, finders, self.values)

    async def resolve(self, records: Sequence[Drafted]) -> tuple[list[Linked], list[Result]]:
        wanted: list[tuple[Drafted, _Links]] = []
        linked, failed, by_value = [], [], list[tuple[Reference, object]]()
        for record in records:
            try:
                wanted.append((record, [(one, self._parent(one, value)) for one, value in record.references]))
                by_value += (pair for pair in record.references if pair[0].match_field and not is_blank(pair[1]))
            except BadRecord as bad:
                failed.append(record.taken.result("failed", bad.problem))
        found = await self._ids(self._rounded_keys(wanted))
        found_by_value = await self._by_value.find(by_value)
        for record, links in wanted:
            try:
                one = _linked(record, links, found)
                linked.append(_linked_by_value(record, one, found_by_value) if by_value else one)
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
        self._by_value.forget(entity)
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
        if is_blank(value):
            return None
        system = reference.system or self._system.name
        if reference.by_guid:
            return Parent(system, reference.entity, ADDRESS_MARK + canonical_key(value, reference.field))
        if system not in self._system.systems:
            detail = f"References names the system {system}, which is not configured."
            raise BadRecord(Code.UNKNOWN_SYSTEM, detail, reference.field)
        if reference.match_field:  # It has no key to name its parent by. `_linked_by_value` sets its column afterwards.
            return None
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
                rows = await self.rows_of_keys(system, entity, {parent.key: parents[parent] for parent in group})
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

    async def rows_of_keys(
        self, system: str, name: str, rounded_keys: Mapping[str, str | None]
    ) -> dict[str, MeadowRow]:
        """Asks Meadow, and finds deleted rows too."""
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
            hint = _MISNAMED if row_id.code == Code.UNKNOWN_ENTITY else ""
            raise BadRecord(row_id.code, row_id.detail + hint, reference.field)
        if parent and row_id is None:
            missing.append(MissingParent(reference, parent))
        else:
            values[reference.column] = row_id
    resolved = {reference.column: parent for reference, parent in links if parent and found[parent]}
    return Linked(
        record.taken, values, record.warnings, resolved, missing, has_references=any(parent for _, parent in links)
    )


def _linked_by_value(record: Drafted, linked: Linked, found: Mapping[Asked, ValueParent | Problem]) -> Linked:
    values, links, missing = dict(linked.values), dict(linked.links), list(linked.missing)
    references = [pair for pair in record.references if pair[0].match_field and not is_blank(pair[1])]
    for reference, value in references:
        parent = found[asked(reference, value)]
        if isinstance(parent, Problem):
            raise BadRecord(parent.code, parent.detail, reference.field)
        if parent.id is not None:
            values[reference.column] = parent.id
            links |= {reference.column: parent.name} if parent.name else {}
        elif parent.name:
            del values[reference.column]
            missing.append(MissingParent(reference, parent.name, parent.sought))
    return Linked(record.taken, values, record.warnings, links, missing, has_references=True) if references else linked


def _stale_entries(locations: Iterable[Location]) -> list[tuple[Entry, Entry]]:
    compared = (
        (one.entry, after_lookup(one.entry, one.row)) for one in locations if one.entry and not one.entry.restoring
    )
    return [(old, new) for old, new in compared if old != new]
