"""One run's lookups of rows by their values, for keys that have no row yet and for references."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from app.delivery.locate.finder import RowFinder
from app.meadow.reads import GuidLookup, MeadowRow
from app.meadow.value_lookup import MOST_ROWS, ValueLookup
from app.records.codes import Code
from app.records.identity.guids import is_placeholder
from app.records.jsonio import Record
from app.records.problems import Parent, Problem, quoted
from app.records.schema import Column, Schema
from app.records.values.matching import Sought, columns_among
from app.records.values.stored_values import as_sendable
from app.store.keys.guid_map import Entry
from app.systems import System

Columns = tuple[Column, ...]


class ValueFinder:
    """In a dry run, it answers as if the run's writes had been made."""

    def __init__(self) -> None:
        self._assumed: defaultdict[Parent, dict[int, MeadowRow]] = defaultdict(dict)
        self._rewritten: dict[tuple[str, Columns, int], Parent | None] = {}

    async def find(
        self, finder: RowFinder, wanted: Collection[Sought], field: str, remedy: str
    ) -> dict[Sought, MeadowRow | Problem]:
        """Find the one live row that has each of `wanted`. Several rows are a problem with that `field`."""
        return {
            sought: rows[0] if len(rows) == 1 else _ambiguous(finder.schema.entity, sought, rows, field, remedy)
            for sought, rows in (await self._live_rows(finder, wanted)).items()
            if rows
        }

    async def _live_rows(self, finder: RowFinder, wanted: Collection[Sought]) -> dict[Sought, list[MeadowRow]]:
        """All of `wanted` have the same columns."""
        if not wanted:
            return {}
        entity, columns = finder.schema.entity, next(iter(wanted)).columns
        found = await ValueLookup(finder.reader, columns).rows_with(wanted)
        if not self._rewritten:
            return found
        return {
            sought: [row for row in found.get(sought, ()) if (entity, columns, row.id) not in self._rewritten]
            + list(self._assumed.get(sought.as_parent(entity), {}).values())
            for sought in wanted
        }

    def assume(self, entity: str, column_sets: Iterable[Columns], entry: Entry, sent: Record, old: MeadowRow) -> None:
        """A write changes how a row is found if it deletes it, restores it, or sets one of the columns."""
        row, stored = MeadowRow(entry.id or 0, entry.guid, entry.deleted), old.values or {}
        for columns in column_sets:
            if row.deleted or old.deleted or any(column.name in sent for column in columns):
                values = {column.name: as_sendable(column, stored.get(column.name)) for column in columns} | sent
                if earlier := self._rewritten.get((entity, columns, row.id)):
                    del self._assumed[earlier][row.id]
                sought = None if row.deleted else Sought.of(columns, values)
                name = self._rewritten[entity, columns, row.id] = sought and sought.as_parent(entity)
                if name:
                    self._assumed[name][row.id] = row


def match_column_sets(system: System, schema: Schema) -> list[Columns]:
    """List the sets of columns by which any key or reference may look for a row of that entity."""
    found = {columns_among(schema, names) for names in system.match_fields_of(schema.entity)}
    return [columns for columns in found if columns]


def names_by_values(entity: str, column_sets: Iterable[Columns], values: Record) -> list[Parent]:
    """A record that waits for a row with these values names it in one of these ways."""
    return [sought.as_parent(entity) for columns in column_sets if (sought := Sought.of(columns, values))]


def _ambiguous(entity: str, sought: Sought, rows: Sequence[MeadowRow], field: str, remedy: str) -> Problem:
    existing = sorted(row.id for row in rows if row.id > 0)
    ids = [*map(str, existing[: MOST_ROWS - 1]), *["more"] * (len(existing) >= MOST_ROWS)]
    ids += ["one that this run would create"] * (len(existing) < len(rows))
    detail = f"Several rows of {entity} have {sought}: IDs {', '.join(ids)}. {remedy}"
    return Problem(Code.AMBIGUOUS_MATCH, detail, field)


async def guid_lookups(finder: RowFinder, rows: Iterable[MeadowRow]) -> Mapping[str, GuidLookup]:
    return await finder.reader.by_guids(row.guid for row in rows if row.id > 0 and not is_placeholder(row.guid))


def guid_fault(schema: Schema, row: MeadowRow, lookups: Mapping[str, GuidLookup]) -> Problem | None:
    """Only its GUID shows that an ID still means the same row, so a row without one of its own is not written to."""
    ids = sorted(found.id for found in lookups.get(row.guid, GuidLookup()).rows)
    if is_placeholder(row.guid) or row.guid == schema.default(schema.guid_name):
        cause = f"has no GUID of its own, only {quoted(row.guid)}"
    elif row.id < 0 or ids == [row.id]:
        return None
    elif len(ids) > 1:
        cause = f"shares its GUID {quoted(row.guid)} with the IDs {quoted([other for other in ids if other != row.id])}"
    else:
        cause = f"is not found under its GUID {quoted(row.guid)}"
    detail = f"The row with ID {row.id} {cause}, so a write could reach another."
    remedy = f"Set {schema.guid_name} to something unique there, such as a UUID, and retry."
    return Problem(Code.UNUSABLE_GUID, f"{detail} {remedy}", schema.guid_name)
