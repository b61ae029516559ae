"""From a source to its mappings: each table is read, gets its entity, and then its key, links and columns."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from app.files.errors import UnreadableInput
from app.meadow.schemas import fetch_schema
from app.meadow.servers import MeadowServers
from app.meadow.session import MeadowSession
from app.records.fields import plain_name
from app.records.jsonio import Record
from app.records.options import AdapterOptions, is_entity_name
from app.records.problems import BadRecord, quoted
from app.records.schema import Schema
from app.sources.containers import Location, Part, Reading
from app.suggest.columns import find_columns
from app.suggest.keys import complete_key, find_own_key
from app.suggest.links import find_links, link_columns
from app.suggest.names import are_same, singular, spelled_words, words
from app.suggest.tables import MOST_ROWS, SourceTable

_NOT_OF_THE_ENTITY = {"export", "data", "list", "table", "tbl", "dump", "final", "copy", "all", "new", "to", "mend"}
_OF_LINES = ("Line", "Item", "Detail")


@dataclass(frozen=True)
class Choice:
    """What a person has settled for a table. An empty `entity` leaves it out."""

    entity: str | None = None
    read_with: Record = field(default_factory=dict)
    key: Sequence[str] = ()


@dataclass
class Suggester:
    """`known` are entities that Meadow may have. It cannot list them, so the others are guessed from names."""

    options_for: Callable[[str], AdapterOptions]
    servers: MeadowServers
    known: Collection[str]
    schemas: dict[str, Schema] = field(default_factory=dict)
    _lacked: dict[str, str] = field(default_factory=dict)

    async def suggest(
        self, locations: Sequence[Location], reading: Reading, choices: Mapping[str, Choice]
    ) -> list[SourceTable]:
        """`choices` are by the name of a table, or of the workbook that has it as its only sheet."""
        tables = await asyncio.to_thread(lambda: list(_tables(locations, reading, choices)))
        for table in tables:
            if not table.error:
                await self._find_entity(table, choices.get(table.name, Choice()).entity)
        mapped = [table for table in tables if table.schema]
        for column in (column for table in mapped if table.schema for column in link_columns(table.schema)):
            name = spelled_words(column.name)[1:]
            await self._first("".join(map(str.capitalize, name[start:])) for start in range(len(name)))
        await asyncio.to_thread(self._map, mapped)
        return tables

    def _map(self, tables: Sequence[SourceTable]) -> None:
        for table in tables:
            find_own_key(table)
        for table in tables:
            find_links(table, tables, self.schemas)
        for table in tables:
            complete_key(table)
            find_columns(table)

    async def _find_entity(self, table: SourceTable, chosen: str | None) -> None:
        if chosen != "":
            named = [first[4:]] if (first := next(iter(table.columns), "")).startswith("GUID") else []
            table.schema = await self._first([chosen] if chosen else [*named, *self._guesses(table.name)])
        if table.schema:
            table.options = self.options_for(table.entity)
        elif chosen:
            near = await self._first(self._guesses(chosen))
            unknown = self._lacked.get(chosen, f"{quoted(chosen)} cannot be an entity's name.")
            table.error = f"Meadow has no entity {quoted(chosen)}. Did you mean {near.entity}?" if near else unknown
        elif chosen is None:
            table.notes.append("Meadow has no entity of a like name, so it is left out. Name its entity.")

    def _guesses(self, name: str) -> Iterator[str]:
        spelled = [word for word in spelled_words(name.rpartition(".")[2] or name) if word.isalpha()]
        for kept in (spelled, [word for word in spelled if word not in _NOT_OF_THE_ENTITY]):
            stem, last = "".join(singular(word).capitalize() for word in kept[:-1]), "".join(kept[-1:]).capitalize()
            yield from (known for known in self.known if are_same(words(known), words(stem + last)))
            yield stem + singular(last)
            yield from (stem + last.removesuffix(ending) for ending in ("", "s", "es"))
            yield from ("".join(map(str.capitalize, words(stem + last))), f"{stem}{singular(last)}Join")
            yield from (stem + other for other in _OF_LINES if stem and singular(last) in _OF_LINES)

    async def _first(self, entities: Iterable[str]) -> Schema | None:
        for entity in filter(is_entity_name, entities):
            if entity not in self.schemas and entity not in self._lacked:
                try:
                    dates = self.options_for(entity).date_fields
                    session = MeadowSession.without_retries(self.servers.client(self.options_for(entity)))
                    self.schemas[entity] = await fetch_schema(session, entity, dates)
                except BadRecord as unknown:
                    self._lacked[entity] = str(unknown)
            if entity in self.schemas:
                return self.schemas[entity]
        return None


def mapping_of(table: SourceTable) -> Record | None:
    """Without a key, a mapping is not whole, and lacks GUIDTemplate."""
    if not table.schema:
        return None
    is_address = any(plain_name(part.name).startswith("_guid") for part in table.key)
    keys = {
        "Entity": table.entity,
        "From": table.name,
        "ReadWith": table.read_with,
        "GUIDName": is_address and f"_GUID{table.entity}",
        "GUIDTemplate": "-".join(part.template for part in table.key),
        "Mappings": table.fields,
        "Formats": table.formats,
    }
    return {key: value for key, value in keys.items() if value or key == "Mappings"}


def whole_mappings(tables: Iterable[SourceTable]) -> Record:
    return {table.name: mapping_of(table) for table in tables if table.key}


def _tables(locations: Sequence[Location], reading: Reading, choices: Mapping[str, Choice]) -> Iterator[SourceTable]:
    labels: dict[str, str] = {}
    with ExitStack() as opened:
        for whole in (part for it in locations for part in opened.enter_context(reading.parts(it, ())) if part.name):
            for table in _tables_of(whole, reading, choices):
                if (twin := labels.setdefault(plain_name(table.name), table.label)) != table.label:
                    table.error = f"{table.label} has the same name as {twin}. Rename one."
                yield table


def _tables_of(whole: Part, reading: Reading, choices: Mapping[str, Choice]) -> list[SourceTable]:
    """A workbook with one table goes by the file's name, since its sheet is often just Sheet1."""

    def read(part: Part, name: str) -> SourceTable:
        choice = choices.get(name, Choice())
        table = SourceTable(name, part.label, choice.read_with, chosen_key=choice.key)
        try:
            with part.opened(**table.read_with) as source:
                table.read(source)
        except UnreadableInput as error:
            table.error = str(error)
        if table.rows + table.bad_rows == MOST_ROWS:
            table.notes.append(f"Only its first {MOST_ROWS:,} rows were looked at.")
        table.error = table.error or _fault_of(table)
        return table

    try:
        sheets = reading.sheets(whole) if whole.is_workbook else []
    except UnreadableInput:
        sheets = []
    found = [read(sheet, sheet.name or "") for sheet in sheets if sheets[1:]]
    found = [table for table in found if table.rows or table.error != f"{table.label} has no rows."]
    return found if found[1:] else [read(whole, whole.name or "")]


def _fault_of(table: SourceTable) -> str | None:
    if table.bad_rows and not table.rows:
        return f"No row of {table.label} can be read. Check the option delimiter or header_row."
    if unknown := [name for name in table.chosen_key if name not in table.columns]:
        return f"{table.label} has no column {quoted(unknown[0])}."
    return None if table.columns else f"{table.label} has no rows."
