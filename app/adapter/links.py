"""References become the IDs of their parents."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from app.adapter.adapter_set import AdapterSet
from app.adapter.identity import Locator, adopt, adopt_rounded, as_seen, rounded_owners
from app.adapter.items import Identity, Item
from app.adapter.journal import Journal
from app.meadow.lifeline import Lifeline
from app.meadow.reads import TableReader
from app.meadow.schemas import fetch_schema
from app.records.fields import Reference
from app.records.guids import GuidRule
from app.records.keys import ADDRESS_MARK, canonical_key, reference_key
from app.records.problems import BadRecord, Parent, Problem, Severity, quoted
from app.records.rounded_keys import rounded_key
from app.store import entities, guid_map

_MOST_REMEMBERED = 20_000
_MISNAMED = " If the field means another entity, name that one in References."


class Gap(NamedTuple):
    """A reference whose parent has no live row."""

    reference: Reference
    parent: Parent

    def problem(self, severity: Severity, outcome: str) -> Problem:
        parent, reference = self.parent, self.reference
        named = (
            f"GUID {quoted(parent.key.removeprefix(ADDRESS_MARK))}"
            if reference.by_guid
            else f"key {quoted(parent.key)}"
        )
        where = f" of system {parent.system}" if reference.system else ""
        detail = f"{parent.entity} with {named}{where} is not in Meadow, or is deleted there. {outcome}"
        return Problem("missing_reference", detail, reference.field, severity, parent)


class Links:
    """One run's knowledge of parents. Without a `journal`, it leaves a stale map as it is."""

    def __init__(self, adapter_set: AdapterSet, lifeline: Lifeline, journal: Journal | None = None) -> None:
        self._set, self._lifeline, self._journal = adapter_set, lifeline, journal
        self._locators: dict[tuple[str, str], Locator | BadRecord] = {}
        self._checked: defaultdict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        self._foreseen: dict[Parent, int | None] = {}

    async def locator(self, system: str, entity: str) -> Locator:
        if (system, entity) not in self._locators:
            adapter_set = self._set.systems[system]
            options, line = adapter_set.options_for(entity), adapter_set.line(entity, self._lifeline)
            try:
                schema = await fetch_schema(
                    line, entity, options.date_fields, partial(self._posted_to, line.client.url)
                )
                adapter_set.schemas[line.client.url, entity] = schema
                if schema.guid_column is None:
                    raise BadRecord("no_guid_column", f"{entity} has no {schema.guid_name} column to identify rows by.")
                rule = GuidRule.of(entity, options, schema.guid_column.size)
                self._locators[system, entity] = Locator(TableReader(line, schema), rule)
            except BadRecord as unusable:
                self._locators[system, entity] = unusable
        found = self._locators[system, entity]
        if isinstance(found, BadRecord):
            raise BadRecord(found.problem.code, found.problem.detail)
        return found

    async def _posted_to(self, url: str) -> dict[str, bool]:
        """The entities of that server that we know of, and whether any system has written to them."""
        written: dict[str, bool] = {}
        for system in self._set.systems.values():
            for entity in await self._set.database.read(entities.of_system, system.name):
                if system.servers.url(system.options_for(entity.name)) == url:
                    written[entity.name] = written.get(entity.name, False) or entity.guid_prefix is not None
        return written

    def learn(self, entity: str, items: Iterable[Item]) -> None:
        """Take note of this run's own deliveries, which need no second look."""
        checked = self._checked[self._set.name, entity]
        for item in items:
            if item.outcome == "deleted":
                checked.clear()  # The row may be known by its GUID as well as by its key.
            elif item.row and len(checked) < _MOST_REMEMBERED and item.outcome in ("created", "updated"):
                checked[item.key] = item.row.id

    def foresee(self, entity: str, item: Item) -> None:
        """Take a dry run's delivery as done."""
        for key in (item.key, ADDRESS_MARK + item.guid):
            self._foreseen[Parent(self._set.name, entity, key)] = (
                item.row.id if item.row and not item.is_delete else None
            )

    async def resolve(self, items: Sequence[Item]) -> dict[Item, list[Gap]]:
        """Write the IDs into each item's draft, and return the references that stay open."""
        wanted: list[tuple[Item, Reference, Parent]] = []
        for item in items:
            try:
                for reference, value in item.references:
                    if value is None or (isinstance(value, str) and not value.strip()):
                        item.drafted[reference.column] = 0
                    else:
                        wanted.append((item, reference, self._parent(reference, value)))
            except BadRecord as bad:
                item.conclude("failed", bad.problem)
        rounded = {parent: self._rounded_key(parent, item) for item, _, parent in wanted if item.roundings}
        ids = await self._ids({parent for _, _, parent in wanted}, rounded)
        gaps: dict[Item, list[Gap]] = {}
        for item, reference, parent in wanted:
            found = ids.get(parent)
            if isinstance(found, Problem):
                hint = _MISNAMED if found.code == "unknown_entity" else ""
                item.conclude("failed", Problem(found.code, found.detail + hint, reference.field))
            elif found is None:
                gaps.setdefault(item, []).append(Gap(reference, parent))
            else:
                item.drafted[reference.column] = found
        return {item: open_ones for item, open_ones in gaps.items() if item.outcome is None}

    def _parent(self, reference: Reference, value: object) -> Parent:
        system = reference.system or self._set.name
        if reference.by_guid:
            return Parent(system, reference.entity, ADDRESS_MARK + canonical_key(value, reference.field))
        if system not in self._set.systems:
            raise BadRecord(
                "unknown_system", f"References names the system {system}, which is not configured.", reference.field
            )
        key_fields = self._set.systems[system].options_for(reference.entity).key_fields
        return Parent(system, reference.entity, reference_key(value, key_fields, reference.field))

    def _rounded_key(self, parent: Parent, child: Item) -> str | None:
        key_fields = self._set.systems[parent.system].options_for(parent.entity).key_fields
        return rounded_key(parent.key, child.roundings, composite=bool(key_fields))

    async def _ids(self, parents: set[Parent], rounded: dict[Parent, str | None]) -> dict[Parent, int | Problem | None]:
        ids: dict[Parent, int | Problem | None] = {}
        unknown: defaultdict[tuple[str, str], list[Parent]] = defaultdict(list)
        for parent in parents:
            if parent in self._foreseen:
                ids[parent] = self._foreseen[parent]
            elif row_id := self._checked[parent.system, parent.entity].get(parent.key):
                ids[parent] = row_id
            else:
                unknown[parent.system, parent.entity].append(parent)
        for (system, entity), group in unknown.items():
            try:
                found = await self._look_up(system, entity, {parent.key: rounded.get(parent) for parent in group})
            except BadRecord as unusable:
                ids |= dict.fromkeys(group, unusable.problem)
                continue
            ids |= {parent: found.get(parent.key) for parent in group}
            checked = self._checked[system, entity]
            if len(checked) + len(found) > _MOST_REMEMBERED:
                checked.clear()
            checked |= found
        return ids

    async def _look_up(self, system: str, name: str, keys: dict[str, str | None]) -> dict[str, int]:
        """`keys` gives each key's rounded form, if it has one."""
        locator, database = await self.locator(system, name), self._set.database
        entity = await database.read(entities.find, system, name)
        entries = await database.read(guid_map.by_keys, entity.id, keys) if entity else {}
        parents = [Identity(key, entries.get(key), rounded_key=keys[key]) for key in keys]
        await locator.locate(parents)
        seen = [(one.entry, as_seen(one.entry, one.row)) for one in parents if one.entry and not one.entry.restoring]
        stale = [(old, new) for old, new in seen if old != new]
        if entity and stale and self._journal and not self._journal.claim.request.dry_run:
            # Or the parent, posted again to mend this, would be skipped as unchanged.
            await self._journal.write_in(system, guid_map.correct, entity, stale)
        sighted = [guid for one in parents if not one.row for guid, sighting in one.sightings.items() if sighting]
        owners = await database.read(guid_map.owners, name, sighted) if sighted else {}
        may_adopt = any(one.rounded_rows for one in parents)
        rounded = await database.read(rounded_owners, entity, parents, owners) if entity and may_adopt else set()
        entity_id = entity.id if entity else None
        rows = {
            one.key: one.row or adopt(one, entity_id, owners) or adopt_rounded(one, entity_id, owners, rounded)
            for one in parents
            if not (one.entry and one.entry.restoring)  # Its row may be deleted again.
        }
        return {key: row.id for key, row in rows.items() if row and not row.deleted}
