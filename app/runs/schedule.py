"""When a system starts a run by itself."""

import time
from collections.abc import Sequence
from itertools import takewhile
from typing import Self

from pydantic import Field, model_validator

from app.records.options import Configuration
from app.store import Connection, buffer, entities, runs
from app.store.runs import Run, RunRequest

_FIRST_BACKOFF = 5
_LONGEST_BACKOFF = 900
_RUNS_LOOKED_AT = 20

# Records that failed would fail again on every run. They wait for a new value, or for someone to retry them.
_AUTOMATIC = RunRequest(retry_failed=False)


class AutoRun(Configuration):
    interval_seconds: float | None = Field(default=None, gt=0)
    pending_records: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _has_a_trigger(self) -> Self:
        if self.interval_seconds is None and self.pending_records is None:
            raise ValueError("give IntervalSeconds, PendingRecords or both")
        return self


def deliveries(connection: Connection, system: str) -> list[Run]:
    """The latest runs that could write records, newest first."""
    return runs.newest(connection, system, None, _RUNS_LOOKED_AT, deliveries_only=True)


def is_paused(recent: Sequence[Run]) -> bool:
    """A cancel holds until someone starts a run."""
    return bool(recent) and recent[0].cancel_requested


def is_due(connection: Connection, system: str, auto_run: AutoRun) -> bool:
    now, known = time.time(), entities.of_system(connection, system)
    pending, waiting = sum(entity.pending for entity in known), sum(entity.waiting for entity in known)
    if not pending and not waiting:
        return False
    recent = deliveries(connection, system)
    if system in runs.open_systems(connection) or is_paused(recent) or now < _backoff_end(recent, auto_run):
        return False
    if auto_run.pending_records is not None and pending >= auto_run.pending_records:
        return True
    since = [moment for entity in known if (moment := buffer.oldest_by_state(connection, entity).get("pending"))]
    if waiting and recent and _others_delivered_since(connection, recent[0]):
        since.append(recent[0].finished_at or now)
    return auto_run.interval_seconds is not None and bool(since) and now - min(since) >= auto_run.interval_seconds


def start_if_due(connection: Connection, system: str, auto_run: AutoRun) -> None:
    if is_due(connection, system, auto_run):
        runs.enqueue(connection, system, _AUTOMATIC)


def _backoff_end(recent: Sequence[Run], auto_run: AutoRun) -> float:
    failures = len(list(takewhile(lambda run: run.state == "failed", recent)))
    if not failures:
        return 0
    first = max(_FIRST_BACKOFF, auto_run.interval_seconds or 0)
    return (recent[0].finished_at or 0) + min(first * 2.0 ** (failures - 1), max(first, _LONGEST_BACKOFF))


def _others_delivered_since(connection: Connection, last: Run) -> bool:
    """Then a parent that a record waits for may have arrived through another system."""
    return any(
        run.system != last.system
        and (run.finished_at or 0) > (last.started_at or 0)
        and run.counts.created + run.counts.updated
        for run in runs.newest(connection, None, None, _RUNS_LOOKED_AT, deliveries_only=True)
    )
