"""References become the IDs of their parents."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from app.delivery.locate.locator import Locator
from app.delivery.locate.value_finder import guid_fault, guid_lookups
from app.delivery.model.values import Drafted, Linked, MissingParent, Result
from app.records.codes import Code
from app.records.fields import Reference
from app.records.identity.keys import ADDRESS_MARK, parent_key, spellings
from app.records.problems import BadRecord, Parent, Problem
from app.records.values.conversion import converter
from app.records.values.matching import Sought, match_column
from app.records.values.nulls import is_blank
from app.store.keys.guid_map import Entry
from app.systems import System

_MOST_CACHED = 20_000
_MISNAMED = " If the field means another entity, name that one in References."
_AMBIGUOUS = "Make them differ, or refer to one by its GUID, and retry."


class _Link(NamedTuple):
    """A blank reference has no `parent`, and clears the link. `sought` is set for a reference with `MatchField`."""

    reference: Reference
    parent: Parent | None
    sought: Sought | None = None


class _ParentRow(NamedTuple):
    """`name` is what the link follows when the parent gets a new ID. A row with no GUID of its own has none."""

    id: int
    name: Parent | None


_Found = _ParentRow | Problem
_Roundings = Mapping[str, str]


class ReferenceResolver:
    """One run's knowledge of parents. It checks each with Meadow once, or takes it from the run's own deliveries."""

    def __init__(self, system: System, locator: Locator) -> None:
        self._system, self._locator = system, locator
        self._cached: defaultdict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        self._cached_by_value: defaultdict[str, dict[_Link, _ParentRow]] = defaultdict(dict)
        self._assumed: dict[Parent, int | None] = {}

    async def resolve(self, records: Sequence[Drafted]) -> tuple[list[Linked], list[Result]]:
        wanted: list[tuple[Drafted, list[_Link]]] = []
        linked, failed = [], []
        for record in records:
            try:
                links = [await self._link(*pair) for pair in record.references] if record.references else []
                wanted.append((record, links))
            except BadRecord as bad:
                failed.append(record.taken.failed(bad))
        found = await self._rows(wanted)
        for record, links in wanted:
            try:
                linked.append(_linked(record, links, found))
            except BadRecord as bad:
                failed.append(record.taken.failed(bad))
        return linked, failed

    async def row_ids(self, parents: Iterable[Parent]) -> dict[Parent, int]:
        """Find the parents of links that exist already. For those, a deleted row is still the right one."""
        known: dict[Parent, _Roundings] = {parent: {} for parent in parents if parent.system in self._system.systems}
        found = await self._by_keys(known, deleted_too=True)
        return {parent: row.id for parent, row in found.items() if isinstance(row, _ParentRow)}

    def forget(self) -> None:
        self._cached.clear()
        self._cached_by_value.clear()

    def learn(self, entity: str, results: Iterable[Result]) -> None:
        cached = self._cached[self._system.name, entity]
        self._cached_by_value.pop(entity, None)
        for result in results:
            if result.outcome == "deleted":
                cached.clear()  # The row may be cached under its GUID as well as under its key.
            elif result.outcome in ("created", "updated") and result.entry and len(cached) < _MOST_CACHED:
                cached[result.key] = result.entry.id or 0

    def assume(self, entity: str, entry: Entry) -> None:
        """Take `entry` for the truth whatever Meadow says, as a dry run must for what it would have written."""
        for key in (*spellings(entry.key), ADDRESS_MARK + entry.guid):
            self._assumed[Parent(self._system.name, entity, key)] = entry.id if entry.is_live else None

    async def _link(self, reference: Reference, value: object) -> _Link:
        if is_blank(value):
            return _Link(reference, None)
        system, entity = reference.system or self._system.name, reference.entity
        if system not in self._system.systems:
            detail = f"References names the system {system}, which is not configured."
            raise BadRecord(Code.UNKNOWN_SYSTEM, detail, reference.field)
        if not reference.match_field:
            key_fields = self._system.systems[system].options_for(entity).key_fields
            return _Link(reference, Parent(system, entity, parent_key(reference, value, key_fields)))
        try:
            finder = await self._locator.finder(system, entity)
            column = match_column(finder.schema, reference.match_field, "MatchField")
            # Text is not cut to the column's size, since its first part could be another row's value.
            whole = replace(column, size=None) if column.kind == "text" else column
            fitted = converter(whole, self._system.options_for(entity))(value, [])
        except BadRecord as bad:
            raise BadRecord(bad.problem.code, bad.problem.detail, reference.field) from None
        if (sought := Sought.of([column], {column.name: fitted})) is None:
            detail = f"{reference.field} has only characters that Meadow's database ignores."
            raise BadRecord(Code.INVALID_VALUE, detail, reference.field)
        return _Link(reference, sought.as_parent(entity), sought)

    async def _rows(self, wanted: Iterable[tuple[Drafted, list[_Link]]]) -> dict[Parent | _Link, _Found]:
        by_key: dict[Parent, _Roundings] = {}
        by_value: defaultdict[Reference, dict[Sought, _Link]] = defaultdict(dict)
        for record, links in wanted:
            for link in links:
                if link.sought:
                    by_value[link.reference][link.sought] = link
                elif link.parent:
                    by_key[link.parent] = {**by_key.get(link.parent, {}), **record.taken.roundings}
        found = dict[Parent | _Link, _Found]((await self._by_keys(by_key)).items())
        for reference, links_by_value in by_value.items():
            found.update((await self._by_values(reference, links_by_value)).items())
        return found

    async def _by_keys(
        self, parents: Mapping[Parent, _Roundings], *, deleted_too: bool = False
    ) -> dict[Parent, _Found]:
        found: dict[Parent, _Found] = {}
        unknown: defaultdict[tuple[str, str], list[Parent]] = defaultdict(list)
        for parent in parents:
            if row_id := self._assumed.get(parent, self._cached[parent.system, parent.entity].get(parent.key)):
                found[parent] = _ParentRow(row_id, parent)
            elif parent not in self._assumed:
                unknown[parent.system, parent.entity].append(parent)
        for (system, entity), group in unknown.items():
            try:
                rows = await self._locator.by_keys(system, entity, {parent.key: parents[parent] for parent in group})
            except BadRecord as unusable:
                hint = _MISNAMED if unusable.problem.code == Code.UNKNOWN_ENTITY else ""
                found |= dict.fromkeys(group, replace(unusable.problem, detail=unusable.problem.detail + hint))
                continue
            for parent in group:
                if (row := rows.get(parent.key)) and (deleted_too or not row.deleted):
                    found[parent] = _ParentRow(row.id, parent)
            cached = self._cached[system, entity]
            if len(cached) + len(rows) > _MOST_CACHED:
                cached.clear()
            cached |= {key: row.id for key, row in rows.items() if not row.deleted}
        return found

    async def _by_values(self, reference: Reference, links: Mapping[Sought, _Link]) -> dict[_Link, _Found]:
        system, entity = reference.system or self._system.name, reference.entity
        finder, cached = await self._locator.finder(system, entity), self._cached_by_value[entity]
        found: dict[_Link, _Found] = {link: cached[link] for link in links.values() if link in cached}
        unknown = [sought for sought, link in links.items() if link not in found]
        rows = await self._locator.values.find(finder, unknown, reference.field, _AMBIGUOUS)
        lookups = await guid_lookups(finder, (row for row in rows.values() if not isinstance(row, Problem)))
        if len(cached) + len(rows) > _MOST_CACHED:
            cached.clear()
        for sought, row in rows.items():
            if isinstance(row, Problem):
                found[links[sought]] = row
            else:
                has_own_guid = not guid_fault(finder.schema, row, lookups)
                name = Parent(system, entity, ADDRESS_MARK + row.guid) if has_own_guid else None
                found[links[sought]] = cached[links[sought]] = _ParentRow(row.id, name)
        return found


def _linked(record: Drafted, links: Sequence[_Link], found: Mapping[Parent | _Link, _Found]) -> Linked:
    if not links:
        return Linked(record.taken, record.values, record.warnings)
    values, names, missing = dict(record.values), {}, []
    for link in links:
        reference, parent, sought = link
        row = found.get(link if sought else parent) if parent else _ParentRow(0, None)
        if isinstance(row, Problem):
            raise BadRecord(row.code, row.detail, reference.field)
        if row:
            values[reference.column] = row.id
            if row.name:
                names[reference.column] = row.name
        elif parent:
            missing.append(MissingParent(reference, parent, sought))
    has_references = any(link.parent for link in links)
    return Linked(record.taken, values, record.warnings, names, missing, has_references=has_references)
