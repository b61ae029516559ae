"""An open Meadow Bridge: what the service, the commands and other programs work with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from app.adapter.adapter_set import AdapterSet
from app.ingest.events import Feed
from app.jobs.worker import Worker
from app.mapping import cascade
from app.records.limits import Limits
from app.store import Database


@dataclass
class Bridge:
    """A reload of the settings replaces all but `database` and `worker`, so keep the bridge and not its members."""

    database: Database
    systems: Mapping[str, AdapterSet]
    worker: Worker
    limits: Limits
    mappings: Mapping[str, cascade.Mapping]
    compile_mapping: Callable[[object], cascade.Mapping]
    check_clone: Callable[[], None]
    feeds: Mapping[str, Feed] = field(default_factory=dict)  # By system.
