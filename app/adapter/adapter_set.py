"""A system: what its adapters share."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from app.adapter.journal import Journal
from app.meadow.lifeline import Lifeline
from app.meadow.line import Line
from app.meadow.servers import MeadowServers
from app.records.admission import Admission, Limits
from app.records.options import AdapterOptions, SystemOptions
from app.records.schema import Schema
from app.store import Database
from app.store.runs import Run, RunRequest

if TYPE_CHECKING:
    from app.adapter.integration import IntegrationAdapter

Work = Callable[[Journal], Awaitable[None]]
Conduct = Callable[[str, RunRequest, Work], Awaitable[Run]]


@dataclass(eq=False)
class AdapterSet:
    """`conduct` does a piece of work as one of the system's runs; `systems` holds every set, this one included.

    The service uses the options of the adapter that was registered last for an entity. An adapter uses its own.
    """

    name: str
    options: SystemOptions
    limits: Limits
    database: Database
    servers: MeadowServers
    conduct: Conduct
    systems: Mapping[str, "AdapterSet"]
    adapters: dict[str, "IntegrationAdapter"] = field(default_factory=dict)
    schemas: dict[tuple[str, str], Schema] = field(default_factory=dict)  # As last fetched, by URL and entity.

    def __post_init__(self) -> None:
        self._configured = lru_cache(maxsize=1024)(self.options.for_entity)
        self.admission = lru_cache(maxsize=1024)(self._admission)

    def options_for(self, entity: str) -> AdapterOptions:
        return self.adapters[entity].options if entity in self.adapters else self._configured(entity)

    def register(self, adapter: "IntegrationAdapter") -> None:
        self.adapters[adapter.entity] = adapter
        self.admission.cache_clear()

    def as_seen_by(self, adapter: "IntegrationAdapter") -> "AdapterSet":
        systems = dict(self.systems)
        systems[self.name] = replace(self, systems=systems, adapters=self.adapters | {adapter.entity: adapter})
        return systems[self.name]

    def line(self, entity: str, lifeline: Lifeline) -> Line:
        options = self.options_for(entity)
        return Line(self.servers.client(options), lifeline, options.record_push_retry_threshold)

    def _admission(self, entity: str) -> Admission:
        return Admission(entity, self.options_for(entity), self.limits)
