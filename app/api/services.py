"""What the routes work with."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from fastapi import Request

from app import mapping
from app.adapter.adapter_set import AdapterSet
from app.api.credentials import Access
from app.api.errors import ApiProblem
from app.jobs.worker import Worker
from app.records.admission import Limits
from app.records.problems import quoted
from app.runs.probe import Probe
from app.store import Database


@dataclass(frozen=True)
class Services:
    database: Database
    systems: Mapping[str, AdapterSet]
    worker: Worker
    access: Access
    limits: Limits
    mappings: Mapping[str, mapping.Mapping]
    compile_mapping: Callable[[object], mapping.Mapping]
    check_clone: Callable[[], None]
    rehearsal_turn: asyncio.Lock = field(default_factory=asyncio.Lock)  # Each copies the database.
    probe: Probe = field(default_factory=Probe)

    def mappings_named(self, names: Iterable[str]) -> list[mapping.Mapping]:
        try:
            return [self.mappings[name] for name in names]
        except KeyError as unknown:
            detail = f"There is no mapping {quoted(unknown.args[0])}. Configured: {', '.join(self.mappings) or 'none'}."
            raise ApiProblem(422, "unknown_mapping", detail) from None


def services_of(request: Request) -> Services:
    services: Services = request.app.state.services
    return services
