"""An open Meadow Bridge: what the service, the commands and other programs work with."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from app.adapter.adapter_set import AdapterSet
from app.errors import BadSetting
from app.ingest.events.mapped import Feed
from app.jobs.worker import Worker
from app.mapping import cascade
from app.records.limits import Limits
from app.store import Database, accepting_settings, entities, events


@dataclass
class Bridge:
    """A reload of the settings replaces all but `database` and `worker`, so keep the bridge and not its members."""

    database: Database
    systems: Mapping[str, AdapterSet]
    worker: Worker
    limits: Limits
    mappings: dict[str, cascade.Mapping]
    compile_mapping: Callable[[object], cascade.Mapping]
    check_clone: Callable[[], None]
    feeds: Mapping[str, Feed] = field(default_factory=dict)  # The key is a system's name.

    def check_systems(self) -> None:
        """The routes show only configured systems, so what another has left undelivered would vanish from them."""
        with self.database.reading() as connection:
            left = Counter(events.rejected_by_system(connection))
            for entity in entities.all_systems(connection):
                left[entity.system] += entity.buffered
        if lacked := [f"{name} ({count:,})" for name, count in (+left).items() if name not in self.systems]:
            raise BadSetting(
                f"Systems lacks {', '.join(lacked)}, with that many records or events that are not delivered. "
                "Keep a system in the configuration until they are delivered or discarded."
            )

    def start_accepting(self) -> None:
        """From now on, a worker with other settings than these writes nothing."""
        with self.database.writing("(settings)") as connection:
            accepting_settings.save(connection, {name: system.settings_digest for name, system in self.systems.items()})
