"""Whether each Meadow server of a system answers."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from app.meadow.errors import MeadowFailure
from app.meadow.reads import TableReader
from app.meadow.schemas import fetch_schema
from app.meadow.session import MeadowSession
from app.meadow.transport.client import MeadowClient
from app.records.problems import BadRecord
from app.store import entities
from app.systems import System

_PATIENCE_SECONDS = 5
_FRESH_SECONDS = 3
_ENTITIES_ASKED = 3


@dataclass(frozen=True)
class ServerStatus:
    """It is `confirmed` once it has served the schema of one of the system's entities."""

    url: str
    answers: bool
    detail: str
    confirmed: bool = False


@dataclass(frozen=True)
class MeadowStatus:
    servers: Sequence[ServerStatus]


class Probe:
    """Each answer is remembered briefly, so that dashboards do not add to Meadow's load."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[float, MeadowStatus]] = {}

    async def status(self, system: System) -> MeadowStatus:
        latest = self._latest.get(system.name)
        if latest is None or time.monotonic() > latest[0] + _FRESH_SECONDS:
            status = await _ask_all(system)
            latest = self._latest[system.name] = (time.monotonic(), status)
        return latest[1]


async def _ask_all(system: System) -> MeadowStatus:
    known = sorted(await system.database.read(entities.of_system, system.name), key=lambda entity: not entity.mapped)
    by_server: dict[MeadowClient, list[str]] = {}
    for name in dict.fromkeys([*(entity.name for entity in known), *system.options.entities]):
        by_server.setdefault(system.servers.client(system.options_for(name)), []).append(name)
    asked = by_server or {system.servers.client(system.options): []}
    return MeadowStatus(await asyncio.gather(*(_ask(client, names) for client, names in asked.items())))


async def _ask(client: MeadowClient, names: Sequence[str]) -> ServerStatus:
    session, good = MeadowSession.without_retries(client), ServerStatus(client.url, True, "", True)
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            if not names:
                await session.read("Entity/Schema")
                return ServerStatus(client.url, True, "The server answers. No entity has shown yet that it is Meadow.")
            await _read_a_row(session, names[:_ENTITIES_ASKED])
    except TimeoutError:
        if client.is_busy(answered_within=_PATIENCE_SECONDS):
            return replace(good, detail="Busy with a run's requests, which it answers.")
        return ServerStatus(client.url, False, f"No answer within {_PATIENCE_SECONDS} s.")
    except (MeadowFailure, BadRecord) as failure:
        return ServerStatus(client.url, False, str(failure))
    return replace(good, detail="Meadow and its database answer.")


async def _read_a_row(session: MeadowSession, names: Sequence[str]) -> None:
    """The first entity that Meadow has is read, since one misspelt name says nothing about the server."""
    try:
        schema = await fetch_schema(session, names[0])
    except BadRecord:
        if len(names) == 1:
            raise
        await _read_a_row(session, names[1:])
    else:
        await TableReader(session, schema).by_ids([1])
