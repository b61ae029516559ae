"""Routes that suggest mappings, and that keep them under a name."""

import asyncio
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any, Self

from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, ConfigDict

from app.api.access.auth import AdministeredSystem, Admission, AnyCaller, ReadableSystem, is_confined
from app.api.http.bodies import received, received_form
from app.api.http.errors import ApiProblem, validated
from app.api.http.openapi import form_body, json_body
from app.api.http.replies import Page, json_reply, pollable
from app.api.state import bridge_of
from app.api.views import view_of
from app.files.json_files import read_document
from app.mapping.cascade import file_options
from app.meadow.errors import MeadowFailure
from app.records.options import DEFAULT_SYSTEM, SYSTEM_PATTERN
from app.records.problems import storable
from app.records.schema import ColumnKind
from app.store import entities, saved_mappings
from app.suggest.links import link_columns, parent_named_by
from app.suggest.suggestion import Choice, Suggester, mapping_of, whole_mappings
from app.suggest.tables import SourceColumn, SourceTable
from app.suggest.values import formats_of

router = APIRouter(prefix="/v1", tags=["Mappings"])

_Name = Annotated[str, Path(pattern=SYSTEM_PATTERN, examples=["orders"])]
_TABLES = 'What is settled of a table, by its name: {"orders": {"Entity": "Order", "Key": ["id"], "ReadWith": {}}}.'
_MOST_VALUES = 21


class _Settled(BaseModel):
    model_config = ConfigDict(extra="forbid")

    Entity: str | None = None
    ReadWith: dict[str, Any] = {}
    Key: list[str] = []


class _Fields(BaseModel):
    tables: dict[str, _Settled] = {}


@dataclass(frozen=True)
class SourceColumnView:
    """`values` are its first different ones. `formats` would read it as a `date` or as a `number`."""

    name: str
    template: str
    in_formula: str
    values: list[str]
    formats: dict[str, dict[str, Any]]

    @classmethod
    def of(cls, column: SourceColumn, table: SourceTable) -> Self:
        values = list(map(storable, islice(column.numbers, 1, 1 + _MOST_VALUES)))
        return view_of(cls, column, values=values, formats=formats_of(column, table.options))


@dataclass(frozen=True)
class MeadowColumnView:
    """A column that `is_link` holds the ID of a `parent`, whose entity may be unknown."""

    name: str
    kind: ColumnKind
    is_link: bool
    parent: str | None


@dataclass(frozen=True)
class TableView:
    """`name` is what `From` sees, and `samples` are its first rows. With an `error`, it has no `mapping`."""

    name: str
    label: str
    rows: int
    columns: list[SourceColumnView]
    samples: list[dict[str, Any]]
    meadow_columns: list[MeadowColumnView]
    mapping: dict[str, Any] | None
    notes: list[str]
    error: str | None

    @classmethod
    def of(cls, table: SourceTable, known: list[str]) -> Self:
        columns = [SourceColumnView.of(column, table) for column in table.columns.values()]
        links = link_columns(table.schema) if table.schema else []
        targets = [
            MeadowColumnView(
                it.name, it.kind, it in links, parent_named_by(it.name, table, known) if it in links else None
            )
            for it in (table.schema.writable.values() if table.schema else ())
        ]
        rows = table.rows + table.bad_rows
        return view_of(cls, table, rows=rows, columns=columns, meadow_columns=targets, mapping=mapping_of(table))


@dataclass(frozen=True)
class Suggested:
    """`configuration` has the mappings that are whole. `entities` are those that Meadow is known to have."""

    configuration: dict[str, Any]
    tables: list[TableView]
    entities: list[str]


@dataclass(frozen=True)
class NamedMapping:
    name: str
    mapping: dict[str, Any]
    is_configured: bool


@dataclass(frozen=True)
class DeletedMapping:
    deleted: bool


@router.post("/suggest", response_model=Suggested, openapi_extra=form_body(tables=_TABLES))
async def suggest_mappings(request: Request, caller: AnyCaller, system: str | None = None) -> Response:
    """Work out a mapping for each file. A part that is named like an entity, and not `file`, goes to that entity."""
    chosen = await Admission("read")(request, system or caller.system or DEFAULT_SYSTEM)
    known = {
        *chosen.options.entities,
        *(it.name for it in await chosen.database.read(entities.of_system, chosen.name) if it.mapped),
    }

    async with received_form(request, "tables") as form:
        choices = {form.reading.name_of(file): Choice(part) for file, part in form.parts.items() if part[:1].isupper()}
        for name, settled in validated(_Fields, form.fields).tables.items():
            choices[name] = Choice(settled.Entity, file_options(settled.ReadWith), settled.Key)
        suggester = Suggester(chosen.options_for, chosen.servers, known)
        try:
            tables = await suggester.suggest([form.uploads], form.reading, choices)
        except MeadowFailure as failure:
            raise ApiProblem(503, "meadow_failure", str(failure)) from None
    systems: dict[str, Any] = {} if chosen.name == DEFAULT_SYSTEM else {"Systems": {chosen.name: {}}}
    names = sorted(known | suggester.schemas.keys())
    views = [TableView.of(table, names) for table in tables]
    return json_reply(Suggested(systems | {"Mappings": whole_mappings(tables)}, views, names))


@router.get("/systems/{system}/mappings", response_model=Page[NamedMapping])
async def list_mappings(request: Request, system: ReadableSystem) -> Response:
    """The mappings that `?mapping=` can name. A key that is confined to the system sees only the saved ones."""
    configured, saved = bridge_of(request).mappings, await system.database.read(saved_mappings.of_system, system.name)
    found = [NamedMapping(name, mapping, False) for name, mapping in saved.items() if name not in configured]
    if not is_confined(request):  # The configuration's mappings may be those of other systems.
        found += [NamedMapping(name, it.as_given, True) for name, it in configured.items()]
    return pollable(request, Page(found))


@router.put(
    "/systems/{system}/mappings/{name}",
    response_model=NamedMapping,
    openapi_extra=json_body(
        {"Entity": "Pet", "GUIDTemplate": "{~D:Record.id~}", "Mappings": {"Name": "{~D:Record.name~}"}}
    ),
)
async def save_mapping(request: Request, system: AdministeredSystem, name: _Name) -> Response:
    """Keep a mapping under this name, in place of any that was saved under it."""
    if name in (bridge := bridge_of(request)).mappings:
        raise ApiProblem(409, "configured_mapping", f"The configuration has a mapping {name}. Choose another name.")
    async with received(request, system.limits.record_bytes) as body:
        mapping = await asyncio.to_thread(lambda: bridge.compile_mapping(read_document(body.source)).as_given)
    await system.database.write(system.name, saved_mappings.save, system.name, name, mapping)
    return json_reply(NamedMapping(name, mapping, False))


@router.delete("/systems/{system}/mappings/{name}", response_model=DeletedMapping)
async def delete_mapping(system: AdministeredSystem, name: _Name) -> Response:
    return json_reply(
        DeletedMapping(await system.database.write(system.name, saved_mappings.remove, system.name, name))
    )
