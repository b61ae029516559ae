"""Routes that show the GUID map, bind keys to rows, and forget them."""

import asyncio
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from app.api.access.auth import AdministeredSystem, AnyCaller, EntityName, ReadableSystem
from app.api.http import replies
from app.api.http.bodies import FileOptions, received
from app.api.http.errors import ApiProblem
from app.api.http.exports import EXPORTED, Listing
from app.api.http.openapi import file_body
from app.api.http.replies import Keys, Page, Text, json_reply
from app.api.views import view_of
from app.delivery.binding import Binder, Bound
from app.files.reading import read_rows
from app.meadow.errors import MeadowFailure
from app.records.problems import BadRecord
from app.store import Connection, entities, key_tables, unused_entities
from app.store.keys import guid_map
from app.store.runs import runs

router = APIRouter(prefix="/v1/systems/{system}", tags=["Records"])


@dataclass(frozen=True)
class Mapped:
    key: str
    guid: str
    id: int | None
    deleted: bool


@dataclass(frozen=True)
class Forgotten:
    forgotten: int


class BindOptions(FileOptions):
    partial: bool = Field(default=False, description="Bind the good rows even if some are bad.")


@router.get("/entities/{entity}/guid-map", response_model=Page[Mapped], responses=EXPORTED)
async def list_guid_map(
    system: ReadableSystem,
    entity: EntityName,
    listing: Listing,
    keys: Keys = None,
    guid: Text = None,
    row_id: Annotated[int | None, Query(alias="id", ge=0, lt=2**63)] = None,
) -> Response:
    """The keys that have a row in Meadow, or the ones with given keys, a GUID or ID."""

    def read(connection: Connection, cursor: str | None, limit: int) -> Page[Mapped]:
        found = entities.find(connection, system.name, entity)
        if found is None:
            return Page([])
        if keys is not None:
            stored = key_tables.with_merged(connection, found, key_tables.stored_keys(connection, found, keys))
            entries = sorted(guid_map.by_keys(connection, found.id, stored).values(), key=lambda entry: entry.key)
        elif guid is not None:
            entries = guid_map.by_guid(connection, found, guid)
        elif row_id is not None:
            entries = guid_map.by_id(connection, found.id, row_id)
        else:
            entries = guid_map.page(connection, found.id, replies.from_cursor(cursor), limit + 1)
            return replies.paged(entries, limit, lambda entry: entry.key, partial(view_of, Mapped))
        matching = (entry for entry in entries if guid in (None, entry.guid) and row_id in (None, entry.id))
        return Page([view_of(Mapped, entry) for entry in matching if entry.id])

    name = f"{entity}-guid-map"
    return await listing.reply(lambda cursor, limit: system.database.read(read, cursor, limit), Mapped, name)


@router.delete("/entities/{entity}/guid-map", response_model=Forgotten)
async def forget_guid_map(system: AdministeredSystem, entity: EntityName, keys: Keys = None) -> Response:
    """Forget some keys, with their kept records, or all, which frees the prefix and key fields to change."""

    def write(connection: Connection) -> int:
        found = entities.find(connection, system.name, entity)
        stored = key_tables.stored_keys(connection, found, keys) if found and keys else keys
        _check_unused(connection, system.name, entity, stored)
        forgotten = key_tables.forget(connection, found.id, stored) if found else 0
        unused_entities.remove(connection, system.name)
        return forgotten

    return json_reply(Forgotten(await system.database.write(system.name, write)))


@router.put(
    "/entities/{entity}/guid-map",
    response_model=Bound,
    openapi_extra=file_body(
        {"by GUID and by ID": [{"key": "CRM-42", "guid": "a-row-guid"}, {"key": "CRM-7", "id": 7}]}, "key,id\nCRM-7,7\n"
    ),
)
async def bind_keys(
    request: Request,
    system: AdministeredSystem,
    caller: AnyCaller,
    entity: EntityName,
    options: Annotated[BindOptions, Query()],
) -> Response:
    """Give keys the rows that they are to write. Each is checked against Meadow, which is not written to."""
    binder = Binder(system, entity, partial=options.partial, confined=caller.system is not None)
    async with received(request, system.limits.body_bytes, options) as body:
        await asyncio.to_thread(binder.read, read_rows(body.source, ["key"]))
    try:
        finder = await binder.look_up()
    except BadRecord as unusable:
        raise ApiProblem(422, unusable.problem.code, unusable.problem.detail) from None
    except MeadowFailure as failure:
        raise ApiProblem(503, "meadow_unavailable", f"Nothing was bound. {failure}") from None

    def write(connection: Connection) -> Bound:
        _check_unused(connection, system.name, entity, binder.keys)
        bound = binder.store(connection, finder)
        unused_entities.remove(connection, system.name)
        return bound

    return json_reply(await system.database.write(system.name, write))


def _check_unused(connection: Connection, system: str, name: str, keys: Collection[str] | None) -> None:
    if runs.running(connection, system):
        raise ApiProblem(409, "run_in_progress", "A run is using the map. Wait for it to end, or cancel it.")
    entity = entities.find(connection, system, name)
    if entity and any(keys is None or entry.key in keys for entry in guid_map.restoring(connection, entity.id)):
        detail = "A run ended after it had undeleted a row, and the map must remember that. Start a run first."
        raise ApiProblem(409, "restore_pending", detail)
