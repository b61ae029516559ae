"""A system as programs see it, with the adapters that they have made for it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

from app.records.options import AdapterOptions
from app.runs.recorder import Work
from app.store.runs.runs import Run, RunRequest
from app.systems import System

RunNow = Callable[[str, RunRequest, Work], Awaitable[Run]]


class Adapter(Protocol):
    entity: str
    options: AdapterOptions


@dataclass(eq=False, kw_only=True)
class AdapterSet(System):
    """`conduct` does a piece of work as one of the system's runs.

    The service uses the options of the adapter that was registered last for an entity. An adapter uses its own.
    """

    conduct: RunNow
    adapters: dict[str, Adapter] = field(default_factory=dict)

    def options_for(self, entity: str) -> AdapterOptions:
        return self.adapters[entity].options if entity in self.adapters else super().options_for(entity)

    def register(self, adapter: Adapter) -> None:
        self.adapters[adapter.entity] = adapter
        self.validator.cache_clear()

    def as_seen_by(self, adapter: Adapter) -> System:
        systems, adapters = dict(self.systems), self.adapters | {adapter.entity: adapter}
        seen = replace(self, systems=systems, adapters=adapters, schemas_fetched_at={})
        systems[self.name] = seen
        return seen
