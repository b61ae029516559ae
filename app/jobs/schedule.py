"""When a system starts a run by itself."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple, Self

from pydantic import Field, model_validator

from app.records.options import Configuration
from app.store import Connection, buffer, entities, runs
from app.store.clock import now
from app.store.runs import Run, RunRequest

_FIRST_BACKOFF = 5
_LONGEST_BACKOFF = 900
_RUNS_LOOKED_AT = 20

_RETRY_SECONDS = 900  # How often records that wait or have failed are tried with no sign that anything has changed.


class AutoRun(Configuration):
    interval_seconds: float | None = Field(default=None, gt=0)
    pending_records: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _has_a_trigger(self) -> Self:
        if self.interval_seconds is None and self.pending_records is None:
            raise ValueError("give IntervalSeconds, PendingRecords or both")
        return self


class Backlog(NamedTuple):
    """`stuck` records wait or have failed. `ready_since` is when a run first had something new to deliver."""

    pending: int
    stuck: int
    ready_since: float | None


def deliveries(connection: Connection, system: str) -> list[Run]:
    """The latest runs that could write records, newest first."""
    return runs.newest(connection, system, None, _RUNS_LOOKED_AT, deliveries_only=True)


def is_paused(recent: Sequence[Run]) -> bool:
    """A cancel holds until someone starts a run."""
    return bool(recent) and recent[0].cancel_requested


def due(connection: Connection, system: str, auto_run: AutoRun) -> RunRequest | None:
    known = entities.of_system(connection, system)
    if not any(entity.buffered for entity in known) or system in runs.open_systems(connection):
        return None
    recent, waiting = deliveries(connection, system), sum(entity.waiting for entity in known)
    since = [moment for entity in known if (moment := buffer.oldest_by_state(connection, entity).get("pending"))]
    last_whole = next((run for run in recent if run.request.entities is None), None)
    if waiting and (delivered_at := _delivered_elsewhere(connection, last_whole)):
        since.append(delivered_at)
    pending, failed = sum(entity.pending for entity in known), sum(entity.failed for entity in known)
    return run_due(auto_run, Backlog(pending, waiting + failed, min(since, default=None)), recent, now(connection))


def run_due(auto_run: AutoRun, backlog: Backlog, recent: Sequence[Run], at: float) -> RunRequest | None:
    """The run to start at that time, if any. `recent` are the system's last deliveries, newest first."""
    if is_paused(recent) or at < _backoff_end(recent, auto_run):
        return None
    if backlog.stuck and recent and _is_time_to_retry(auto_run, recent, at):
        return RunRequest()
    interval, since = auto_run.interval_seconds, backlog.ready_since
    enough = auto_run.pending_records is not None and backlog.pending >= auto_run.pending_records
    overdue = interval is not None and since is not None and at - since >= interval
    return RunRequest(retry_failed=False) if enough or overdue else None


def start_if_due(connection: Connection, system: str, auto_run: AutoRun) -> None:
    if request := due(connection, system, auto_run):
        runs.enqueue(connection, system, request)


def _is_time_to_retry(auto_run: AutoRun, recent: Sequence[Run], at: float) -> bool:
    if len(recent) == _RUNS_LOOKED_AT and not any(run.request.retry_failed for run in recent):
        return True
    retried = next((run for run in recent if run.request.retry_failed and run.request.entities is None), recent[-1])
    return at - retried.created_at >= max(_RETRY_SECONDS, auto_run.interval_seconds or 0)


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
