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

_SECOND_CHANCE = 900  # How often records that wait or have failed are tried with no sign that anything has changed.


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


def due(connection: Connection, system: str, auto_run: AutoRun) -> RunRequest | None:
    now, known = time.time(), entities.of_system(connection, system)
    pending, waiting = sum(entity.pending for entity in known), sum(entity.waiting for entity in known)
    if not any(entity.buffered for entity in known):
        return None
    recent = deliveries(connection, system)
    if system in runs.open_systems(connection) or is_paused(recent) or now < _backoff_end(recent, auto_run):
        return None
    whole = [run for run in recent if run.request.entities is None]
    retried = next((run for run in whole if run.request.retry_failed), recent[-1] if recent else None)
    second_chance = max(_SECOND_CHANCE, auto_run.interval_seconds or 0)
    stuck = sum(entity.buffered for entity in known) > pending
    if stuck and retried and (now - retried.created_at >= second_chance or _none_of_many_retried(recent)):
        return RunRequest()
    since = [moment for entity in known if (moment := buffer.oldest_by_state(connection, entity).get("pending"))]
    if waiting and (delivered_at := _delivered_elsewhere(connection, whole[0] if whole else None)):
        since.append(delivered_at)
    enough = auto_run.pending_records is not None and pending >= auto_run.pending_records
    overdue = auto_run.interval_seconds is not None and now - min(since, default=now) >= auto_run.interval_seconds
    return RunRequest(retry_failed=False) if enough or overdue else None


def start_if_due(connection: Connection, system: str, auto_run: AutoRun) -> None:
    if request := due(connection, system, auto_run):
        runs.enqueue(connection, system, request)


def _none_of_many_retried(recent: Sequence[Run]) -> bool:
    return len(recent) == _RUNS_LOOKED_AT and not any(run.request.retry_failed for run in recent)


def _backoff_end(recent: Sequence[Run], auto_run: AutoRun) -> float:
    failures = len(list(takewhile(lambda run: run.state == "failed", recent)))
    if not failures:
        return 0
    first = max(_FIRST_BACKOFF, auto_run.interval_seconds or 0)
    return (recent[0].finished_at or 0) + min(first * 2.0 ** (failures - 1), max(first, _LONGEST_BACKOFF))


def _delivered_elsewhere(connection: Connection, last: Run | None) -> float | None:
    """When a run after `last`, of another system or of some entities only, may have delivered a missing parent."""
    others = (
        run
        for run in runs.newest(connection, None, None, _RUNS_LOOKED_AT, deliveries_only=True)
        if not last or run.id != last.id
    )
    ends = (run.finished_at for run in others if run.finished_at and run.counts.created + run.counts.updated)
    return min((end for end in ends if not last or end > (last.started_at or 0)), default=None)
