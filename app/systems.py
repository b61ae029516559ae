"""A system: one upstream sender, with its own keys, buffers, options and runs."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import msgspec

from app.meadow.cancellation import Cancellation
from app.meadow.servers import MeadowServers
from app.meadow.session import MeadowSession
from app.records.identity.guids import GuidRule
from app.records.jsonio import digest
from app.records.limits import Limits
from app.records.options import AdapterOptions, SystemOptions
from app.records.schema import Schema
from app.records.validation import RecordValidator
from app.store import Database

_MOST_CACHED = 1024  # A sender can make up any number of entity names.
_NOT_DECIDING = {
    "record_push_retry_threshold",
    "record_threshold_for_bulk_upsert",
    "bulk_upsert_batch_size",
    "bulk_create",
    "event_days",
}


@dataclass(eq=False)
class System:
    """`systems` holds every system, this one included. `schemas` are as last fetched, by URL and entity."""

    name: str
    options: SystemOptions
    limits: Limits
    database: Database
    servers: MeadowServers
    systems: Mapping[str, "System"]
    schemas: dict[tuple[str, str], Schema] = field(default_factory=dict)
    schemas_fetched_at: dict[tuple[str, str], float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._configured = lru_cache(_MOST_CACHED)(self.options.for_entity)
        self.validator = lru_cache(_MOST_CACHED)(self._validator)

    @cached_property
    def settings_digest(self) -> str:
        """Two processes have the same digest if they would write this system's records alike, to the same server."""
        blocks = {"": self.options, **self.options.entities}
        options = {
            name: block.model_dump(exclude=_NOT_DECIDING | {"entities"}, exclude_unset=True)
            for name, block in blocks.items()
        }
        deciding = [options, self.servers.url(self.options)]
        return digest(msgspec.json.encode(deciding, enc_hook=_hook_name, order="sorted"))

    @cached_property
    def event_days(self) -> float:
        """An event may hold records of any entity, so the one that keeps least decides."""
        blocks = [self.options, *map(self.options_for, self.options.entities)]
        return min(options.event_days if options.keep_records else 0 for options in blocks)

    def options_for(self, entity: str) -> AdapterOptions:
        return self._configured(entity)

    def match_fields_of(self, entity: str) -> set[tuple[str, ...]]:
        """Return the sets of columns by which any system's records or references look for a row of `entity`."""
        found = set()
        for system in self.systems.values():
            found.add(system.options_for(entity).match_fields)
            for options in (system.options, *system.options.entities.values()):
                for reference in options.references.values():
                    if reference.entity == entity and reference.match_field:
                        found.add((reference.match_field,))
        return found - {()}

    def guid_rule(self, entity: str) -> GuidRule:
        """The rule does not yet know the size of the GUID column, which only the schema gives."""
        return GuidRule.before_schema(entity, self.options_for(entity))

    def server_url(self, entity: str) -> str:
        return self.servers.url(self.options_for(entity))

    def session(self, entity: str, cancellation: Cancellation) -> MeadowSession:
        options = self.options_for(entity)
        return MeadowSession(self.servers.client(options), cancellation, options.record_push_retry_threshold, self.name)

    def on_database(self, database: Database) -> "System":
        """Return this system among copies of all the others, with their records in `database`."""
        systems = {name: copy(system) for name, system in self.systems.items()}
        for system in systems.values():
            system.database, system.systems = database, systems
        return systems[self.name]

    def _validator(self, entity: str) -> RecordValidator:
        return RecordValidator(entity, self.options_for(entity), self.limits)


def _hook_name(hook: object) -> str:
    return f"{getattr(hook, '__module__', '')}:{getattr(hook, '__qualname__', type(hook).__name__)}"
