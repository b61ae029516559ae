"""Whether Meadow answers."""

import asyncio
import time
from dataclasses import dataclass

from app.adapter.adapter_set import AdapterSet
from app.meadow.errors import MeadowFailure
from app.meadow.lifeline import Lifeline
from app.meadow.line import Line
from app.meadow.reads import TableReader
from app.meadow.schemas import fetch_schema
from app.records.problems import BadRecord
from app.store import entities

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

    async def status(self, adapter_set: AdapterSet) -> MeadowStatus:
        latest = self._latest.get(adapter_set.name)
        if latest is None or time.monotonic() > latest[0] + _FRESH_SECONDS:
            latest = self._latest[adapter_set.name] = (time.monotonic(), await _ask(adapter_set))
        return latest[1]


async def _ask(adapter_set: AdapterSet) -> MeadowStatus:
    known = await adapter_set.database.read(entities.of_system, adapter_set.name)
    entity = next((entity.name for entity in known if entity.mapped), None)
    client = adapter_set.servers.client(adapter_set.options_for(entity) if entity else adapter_set.options)
    line = Line(client, Lifeline(), retries=0)
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            if entity is None:
                await line.read("Entity/Schema")
                return MeadowStatus(
                    client.url, True, "The server answers. No delivery has shown yet that it is Meadow."
                )
            await TableReader(line, await fetch_schema(line, entity)).by_ids([1])
    except TimeoutError:
        if client.is_busy:
            return MeadowStatus(client.url, True, "Busy with a run's requests; the last one was answered.")
        return MeadowStatus(client.url, False, f"No answer within {_PATIENCE_SECONDS} s.")
    except (MeadowFailure, BadRecord) as failure:
        return MeadowStatus(client.url, False, str(failure))
    return MeadowStatus(client.url, True, "Meadow and its database answer.")
