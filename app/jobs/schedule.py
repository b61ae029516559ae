"""When a system starts a run by itself."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple, Self

from pydantic import Field, model_validator

from app.records.options import Configuration
from app.store import Connection, entities
from app.store.buffer import buffer
from app.store.engine.clock import now
from app.store.keys import wakeups
from app.store.runs import runs
from app.store.runs.runs import Run, RunRequest

ACTOR = "AutoRun"

_STARTING_SECONDS = 0.01
_FIRST_BACKOFF = 5
_LONGEST_BACKOFF = 900
_RUNS_LOOKED_AT = 20

_RETRY_SECONDS = 900  # Waiting and failed records are tried this often, even with no sign of a change.


class AutoRun(Configuration):
    interval_seconds: float | None = Field(default=None, ge=0)
    pending_records: int | None = Field(default=None, ge=1)

    @property
    def is_prompt(self) -> bool:
        """With an interval under a second, about every post gets a run of its own."""
        return self.interval_seconds is not None and self.interval_seconds < 1

    @property
    def delay_seconds(self) -> float | None:
        """A run takes longer than a very short interval to reach its first write, so that is not waited for."""
        return 0 if self.interval_seconds and self.interval_seconds <= _STARTING_SECONDS else self.interval_seconds

    @model_validator(mode="after")
    def _has_a_trigger(self) -> Self:
        if self.interval_seconds is None and self.pending_records is None:
            raise ValueError("give IntervalSeconds, PendingRecords or both")
        return self


class Backlog(NamedTuple):
    pending: int
    failed: int
    ready_since: float | None  # Since then, a run has had something new to deliver.
    stuck_since: float | None  # Since then, some record has waited or been failed, and no run has tried them all.
    ready_entities: Sequence[str] = ()


def deliveries(connection: Connection, system: str) -> list[Run]:
    """Return the latest runs that could write records, newest first."""
    return runs.last_deliveries(connection, system, _RUNS_LOOKED_AT)


def is_paused(recent: Sequence[Run]) -> bool:
    """A cancel holds until someone starts a run."""
    return bool(recent) and recent[0].cancel_requested


def due(connection: Connection, system: str, auto_run: AutoRun) -> RunRequest | None:
    known = entities.of_system(connection, system)
    if not any(entity.buffered for entity in known) or system in runs.open_systems(connection):
        return None
    oldest = [buffer.oldest_by_state(connection, entity) for entity in known]
    ready = [times["pending"] for times in oldest if "pending" in times]
    ready += filter(None, (wakeups.oldest_arrival(connection, entity.id) for entity in known if entity.waiting))
    stuck_since = min((at for times in oldest for state, at in times.items() if state != "pending"), default=None)
    backlog = Backlog(
        sum(entity.pending for entity in known),
        sum(entity.failed for entity in known),
        min(ready, default=None),
        stuck_since and max(stuck_since, runs.last_took_all(connection, system) or 0),
        [entity.name for entity in known if entity.pending],
    )
    return run_due(auto_run, backlog, _recent(connection, system, auto_run), now(connection))


def _recent(connection: Connection, system: str, auto_run: AutoRun) -> list[Run]:
    """Reading all recent runs would delay each event, and a good run of the whole system settles the matter."""
    last = runs.last_deliveries(connection, system, 1) if auto_run.is_prompt else []
    is_enough = last and last[0].state != "failed" and last[0].request.entities is None
    return last if is_enough else deliveries(connection, system)


def run_due(auto_run: AutoRun, backlog: Backlog, recent: Sequence[Run], at: float) -> RunRequest | None:
    """`recent` are the system's last deliveries, newest first."""
    if is_paused(recent):
        return None
    interval, since = auto_run.delay_seconds, backlog.ready_since
    enough = auto_run.pending_records is not None and backlog.pending >= auto_run.pending_records
    is_ready = enough or (interval is not None and since is not None and at - since >= interval)
    if at < _backoff_end(failures := _last_failures(recent), auto_run):
        others = _not_held_up(backlog.ready_entities, failures) if is_ready else []
        return RunRequest(entities=others, retry_failed=False, retry_waiting=False) if others else None
    if _is_retry_due(auto_run, backlog, at):
        return RunRequest()
    has_not_retried = len(recent) == _RUNS_LOOKED_AT and not any(run.request.retry_failed for run in recent)
    if backlog.failed and has_not_retried and not auto_run.is_prompt:
        return RunRequest(retry_waiting=False)
    return RunRequest(retry_failed=False, retry_waiting=False) if is_ready else None


def start_if_due(connection: Connection, system: str, auto_run: AutoRun) -> bool:
    if request := due(connection, system, auto_run):
        runs.add_to_queue(connection, system, request, ACTOR)
    return request is not None


def _is_retry_due(auto_run: AutoRun, backlog: Backlog, at: float) -> bool:
    since = backlog.stuck_since
    return since is not None and at - since >= max(_RETRY_SECONDS, auto_run.interval_seconds or 0)


def _last_failures(recent: Sequence[Run]) -> list[Run]:
    """A run that went around the entities that are held up does not show that they have recovered."""
    telling = (
        run for run in recent if run.state == "failed" or not (run.request.entities and run.request.takes_only_new)
    )
    return list(takewhile(lambda run: run.state == "failed", telling))


def _not_held_up(entities: Sequence[str], failures: Sequence[Run]) -> list[str]:
    """A failure that cannot be put down to particular entities holds up all of them."""
    unfinished = [{step.entity for step in run.entities if step.counts.remaining} for run in failures]
    return [name for name in entities if all(names and name not in names for names in unfinished)]


def _backoff_end(failures: Sequence[Run], auto_run: AutoRun) -> float:
    if not failures:
        return 0
    first = max(_FIRST_BACKOFF, auto_run.interval_seconds or 0)
    return (failures[0].finished_at or 0) + min(first * 2.0 ** (len(failures) - 1), max(first, _LONGEST_BACKOFF))
