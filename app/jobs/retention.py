"""Removes what has grown too old, or may not be kept any more. Each step is a short transaction of its own."""

from collections.abc import Callable, Iterator
from functools import partial

from app.jobs import schedule
from app.jobs.schedule import AutoRun
from app.records.options import AdapterOptions
from app.store import Connection, entities, events
from app.store.engine.clock import now
from app.store.entities import Entity
from app.store.key_tables import ERASED
from app.store.keys import guid_map, history, kept, snapshots, stated_fields, versions
from app.store.runs import problems, progress, runs
from app.systems import System

Step = Callable[[Connection], int]  # A step is repeated until it returns 0 or False.

SECONDS_A_DAY = 24 * 60 * 60
_ROUTINE_SECONDS = 600
_RUNS_AT_ONCE = 20
_ROUTINE_RUNS_AT_ONCE = 200
_ROWS_AT_ONCE = 1000


def steps(system: System, known: list[Entity], retention_seconds: float, auto_run: AutoRun | None) -> Iterator[Step]:
    if auto_run and auto_run.is_prompt:
        yield partial(_prune_routine_runs, system.name)
    yield partial(_prune_runs, system.name, retention_seconds)
    yield lambda connection: events.prune(connection, system.name, now(connection) - system.event_days * SECONDS_A_DAY)
    for entity in known:
        yield partial(stated_fields.prune, system=system.name, entity_id=entity.id)
        if entity.has_snapshots:
            yield partial(snapshots.remove_one_expired, entity_id=entity.id)
        yield partial(_prune_content, system.name, entity.name, system.options_for(entity.name))


def _prune_runs(system: str, retention_seconds: float, connection: Connection) -> int:
    # The last delivery stays, since a cancel of it keeps automatic runs paused.
    keep = next((run.id for run in schedule.deliveries(connection, system)), None)
    return runs.prune(connection, system, now(connection) - retention_seconds, keep, _RUNS_AT_ONCE)


def _prune_routine_runs(system: str, connection: Connection) -> int:
    """Each event has a run of its own, and the history keeps what it wrote. The schedule needs the last few."""
    before = min((run.id for run in schedule.deliveries(connection, system)), default="")
    return runs.prune_routine(connection, system, now(connection) - _ROUTINE_SECONDS, before, _ROUTINE_RUNS_AT_ONCE)


def _prune_content(system: str, name: str, options: AdapterOptions, connection: Connection) -> bool:
    if (entity := entities.find(connection, system, name)) is None:
        return False
    if history.prune(connection, entity, now(connection) - options.history_days * SECONDS_A_DAY, _ROWS_AT_ONCE):
        return True
    if options.keep_records:
        return False
    if keys := kept.first_keys(connection, entity.id, _ROWS_AT_ONCE):
        kept.remove(connection, entity.id, keys)
        guid_map.forget_content(connection, entity.id, keys)
        if not kept.first_keys(connection, entity.id, 1):
            progress.remove_samples(connection, system, name)
            problems.replace_details(connection, system, name, None, ERASED)
        return True
    if history.remove_some_content(connection, entity, _ROWS_AT_ONCE):
        return True
    versions.remove_content(connection, entity.id, None)
    return False
