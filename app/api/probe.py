"""Whether Meadow answers."""

import asyncio
import time
from dataclasses import dataclass

from app.meadow.cancellation import Cancellation
from app.meadow.errors import MeadowFailure
from app.meadow.reads import TableReader
from app.meadow.schemas import fetch_schema
from app.meadow.session import MeadowSession
from app.records.problems import BadRecord
from app.store import entities
from app.systems import System

_PATIENCE_SECONDS = 5
_FRESH_SECONDS = 10


@dataclass(frozen=True)
class MeadowStatus:
    url: str
    answers: bool
    detail: str


class Probe:
    """Remembers each answer briefly, so that dashboards do not add to Meadow's load."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[float, MeadowStatus]] = {}

    async def status(self, system: System) -> MeadowStatus:
        latest = self._latest.get(system.name)
        if latest is None or time.monotonic() > latest[0] + _FRESH_SECONDS:
            latest = self._latest[system.name] = (time.monotonic(), await _ask(system))
        return latest[1]


async def _ask(system: System) -> MeadowStatus:
    known = await system.database.read(entities.of_system, system.name)
    entity = next((entity.name for entity in known if entity.mapped), None)
    client = system.servers.client(system.options_for(entity) if entity else system.options)
    session = MeadowSession(client, Cancellation(), retries=0)
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            if entity is None:
                await session.read("Entity/Schema")
                return MeadowStatus(
                    client.url, True, "The server answers. No delivery has shown yet that it is Meadow."
                )
            await TableReader(session, await fetch_schema(session, entity)).by_ids([1])
    except TimeoutError:
        if client.is_busy:
            return MeadowStatus(client.url, True, "Busy with a run's requests; the last one was answered.")
        return MeadowStatus(client.url, False, f"No answer within {_PATIENCE_SECONDS} s.")
    except (MeadowFailure, BadRecord) as failure:
        return MeadowStatus(client.url, False, str(failure))
    return MeadowStatus(client.url, True, "Meadow and its database answer.")
