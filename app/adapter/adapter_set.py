"""A system as programs see it, with the adapters that they have made for it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from app.meadow.servers import MeadowServers
from app.records.limits import Limits
from app.records.options import AdapterOptions, SystemOptions
from app.runs.recorder import Work
from app.store import Database
from app.store.runs.runs import Run, RunRequest
from app.systems import System

RunNow = Callable[[str, RunRequest, Work], Awaitable[Run]]


class Adapter(Protocol):
    entity: str
    options: AdapterOptions


@dataclass(eq=False, init=False)
class AdapterSet(System):
    """`conduct` does a piece of work as one of the system's runs.

    The service uses the options of the adapter that was registered last for an entity. An adapter uses its own.
    """

    conduct: RunNow = field(init=False)
    adapters: dict[str, Adapter] = field(init=False)

    def __init__(
        self,
        name: str,
        options: SystemOptions,
        limits: Limits,
        database: Database,
        servers: MeadowServers,
        conduct: RunNow,
        systems: Mapping[str, System],
        adapters: dict[str, Adapter] | None = None,
    ) -> None:
        super().__init__(name, options, limits, database, servers, systems)
        self.conduct, self.adapters = conduct, {} if adapters is None else adapters

    def options_for(self, entity: str) -> AdapterOptions:
        return self.adapters[entity].options if entity in self.adapters else super().options_for(entity)

    def register(self, adapter: Adapter) -> None:
        self.adapters[adapter.entity] = adapter
        self.validator.cache_clear()

    def as_seen_by(self, adapter: Adapter) -> System:
        systems, adapters = dict(self.systems), self.adapters | {adapter.entity: adapter}
        seen = AdapterSet(
            self.name, self.options, self.limits, self.database, self.servers, self.conduct, systems, adapters
        )
        seen.schemas, systems[self.name] = self.schemas, seen
        return seen
