"""Runs: what was asked for, and how each stands."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection, Row, bindparam, delete, insert, literal_column, select, true, update

from app.records.holds import KnownCodes, consent
from app.records.options import EntityName
from app.store.engine.clock import now
from app.store.events import EventFilter
from app.store.runs import jobs, progress
from app.store.runs.problems import RunProblem
from app.store.runs.progress import Counts, EntityProgress
from app.store.tables import BufferState, runs

RunKind = Literal["integrate", "reconcile", "clone", "revert", "replay"]
RunState = Literal["queued", "running", "succeeded", "partial", "failed", "cancelled"]

OPEN_STATES = ("queued", "running")


class RunRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    kind: RunKind = "integrate"
    entities: list[EntityName] | None = Field(default=None, max_length=1000, description="Default: all.")
    dry_run: bool = Field(default=False, description="Report what would happen, and change nothing.")
    force: bool = Field(default=False, description="Send records even if they are unchanged since their last delivery.")
    retry_failed: bool = Field(default=True, description="Take the failed records too.")
    allow: KnownCodes = Field(default=[], max_length=200, description="Consent for what is held with these codes.")
    allow_deletes: bool = Field(default=False, description="Consent for what is held because of deletes.")
    retry_waiting: bool = Field(default=True, description="Take all waiting records, also if no parent has arrived.")
    repair: bool = Field(default=False, description="For a reconcile: also make Meadow agree with what we remember.")
    run: str | None = Field(default=None, pattern=r"^[0-9A-Za-z]{1,64}$", description="For a revert: the run to undo.")
    code: str | None = Field(
        default=None,
        pattern=r"^[a-z_]{1,64}$",
        description="Of the failed and waiting records, only those of this cause.",
    )
    field: str | None = Field(
        default=None,
        pattern=r"^[^\x00]*$",
        description="With `code`: only those of this field, or of none if it is empty.",
    )
    key: str | None = Field(
        default=None, pattern=r"^[^\x00]*$", description="With `code`: only the record of this key."
    )
    events: EventFilter | None = Field(default=None, description="For a replay: which. Default: the rejected ones.")

    @property
    def contradiction(self) -> str | None:
        if self.repair and self.kind != "reconcile":
            return 'repair goes with "kind": "reconcile".'
        if (self.run is not None) != (self.kind == "revert"):
            return '"kind": "revert" and run, the ID of the run to undo, go together.'
        if self.code is not None and self.kind != "integrate":
            return 'code goes with "kind": "integrate".'
        if self.events is not None and self.kind != "replay":
            return 'events goes with "kind": "replay".'
        if self.kind == "replay" and (self.dry_run or self.entities is not None):
            return "A replay takes no entities, and its dry run is POST events/replay?dry_run=true."
        if self.code is None and (self.field, self.key) != (None, None):
            return f"{'key' if self.field is None else 'field'} goes with code."
        return None

    @property
    def allowed(self) -> frozenset[str]:
        return consent(self.allow, self.allow_deletes)

    @property
    def states(self) -> list[BufferState]:
        """These are the states of the buffer that it takes. Pending is last, since a new post moves a record there."""
        # Only a real run can single out the waiting records whose parent has arrived, so a dry one takes them all.
        states: list[BufferState] = ["failed"] if self.retry_failed else []
        return [*states, "waiting", "pending"] if self.retry_waiting or self.dry_run else [*states, "pending"]

    @property
    def writes(self) -> bool:
        """A run that writes may change Meadow."""
        return (self.kind in ("integrate", "revert") or self.repair) and not self.dry_run

    @property
    def takes_all(self) -> bool:
        return self.delivers and self.retry_failed and self.retry_waiting and self.entities is None and not self.code

    @property
    def takes_only_new(self) -> bool:
        """Automatic runs are of this kind."""
        return self.delivers and not (self.retry_failed or self.retry_waiting or self.force or self.allowed)

    @property
    def delivers(self) -> bool:
        return self.kind == "integrate" and not self.dry_run

    def covers(self, entity: str) -> bool:
        return self.entities is None or entity in self.entities


@dataclass(frozen=True)
class Run:
    """`problems` are there on a run that an adapter returns. `in_flight` writes had no known outcome when it ended."""

    id: str
    system: str
    request: RunRequest
    state: RunState
    entities: list[EntityProgress]
    cancel_requested: bool
    error: str | None
    created_at: float
    started_at: float | None
    finished_at: float | None
    retries: int = 0
    trouble: str | None = None
    in_flight: int = 0
    reverted_by: str | None = None
    actor: str | None = None
    passes: str | None = None
    problems: Sequence[RunProblem] = ()

    @property
    def counts(self) -> Counts:
        return sum((entity.counts for entity in self.entities), Counts())

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES


_ONE = select(runs).where(runs.c.id == bindparam("run_id"))
_OPEN = select(runs).where(runs.c.state.in_([literal_column(f"'{state}'") for state in OPEN_STATES]))
_INSERT = insert(runs)
_PLAIN_FIELDS = [name for name in Run.__match_args__ if name in runs.c and name != "request"]
_DELIVERIES = (
    select(runs)
    .where(runs.c.system == bindparam("system"), runs.c.delivers)
    .order_by(runs.c.id.desc())
    .limit(bindparam("most"))
)


def record(
    connection: Connection,
    system: str,
    request: RunRequest,
    actor: str | None,
    *,
    direct: bool,
    passes: str | None = None,
) -> str:
    """A run that passes another takes only some keys, so it does not count among the system's deliveries."""
    run_id = f"{time.time_ns() // 1000:014x}{secrets.token_hex(4)}"
    values = {"state": "queued", "attempt": 0, "cancel_requested": False, "created_at": now(connection)}
    asked = {"request": request.model_dump_json(), "kind": request.kind, "direct": direct, "actor": actor}
    reach = {"delivers": request.delivers and not passes, "takes_all": request.takes_all, "passes": passes}
    connection.execute(_INSERT, {"id": run_id, "system": system, **asked, **reach, **values})
    return run_id


def enqueue(connection: Connection, system: str, request: RunRequest, actor: str | None = None) -> Run:
    """Queue a run together with its job, or join the same one if it has not started."""
    waiting = [row for row in open_rows(connection) if row.system == system]
    # A run that is queued before a replay would miss its records.
    last_replay = max((row.id for row in waiting if row.kind == "replay"), default="")
    same = (
        row.id
        for row in waiting
        if row.started_at is None and row.id >= last_replay and RunRequest.model_validate_json(row.request) == request
    )
    return get(connection, next(same, None) or add_to_queue(connection, system, request, actor))


def add_to_queue(connection: Connection, system: str, request: RunRequest, actor: str | None) -> str:
    run_id = record(connection, system, request, actor, direct=False)
    jobs.defer(connection, system)
    return run_id


def find(connection: Connection, run_id: str) -> Run | None:
    found = _with_progress(connection, connection.execute(_ONE, {"run_id": run_id}).all())
    return found[0] if found else None


def find_by_ending(connection: Connection, ending: str, system: str | None) -> Run | None:
    """Lists show only the end of a run's ID. An ending that several runs share finds none."""
    of_system = runs.c.system == system if system else true()
    wanted = select(runs).where(runs.c.id.endswith(ending, autoescape=True), of_system)
    found = _with_progress(connection, connection.execute(wanted.limit(2)).all())
    return found[0] if len(found) == 1 else None


def get(connection: Connection, run_id: str) -> Run:
    return _with_progress(connection, [connection.execute(_ONE, {"run_id": run_id}).one()])[0]


def newest(
    connection: Connection,
    system: str | None,
    before: str | None,
    limit: int,
    *,
    state: RunState | None = None,
    kind: RunKind | None = None,
    routine: bool | None = None,
) -> list[Run]:
    filters = {"system": system, "state": state, "kind": kind, "routine": routine}
    given = {name: value for name, value in filters.items() if value is not None}
    wanted = select(runs).filter_by(**given).order_by(runs.c.id.desc()).limit(limit)
    if before is not None:
        wanted = wanted.where(runs.c.id < before)
    return _with_progress(connection, connection.execute(wanted).all())


def last_deliveries(connection: Connection, system: str, limit: int) -> list[Run]:
    """Return the latest runs that could write records, newest first."""
    return _with_progress(connection, connection.execute(_DELIVERIES, {"system": system, "most": limit}).all())


def open_rows(connection: Connection) -> list[Row[Any]]:
    return sorted(connection.execute(_OPEN), key=lambda row: row.id)


def open_systems(connection: Connection) -> set[str]:
    return {row.system for row in open_rows(connection)}


def running(connection: Connection, system: str) -> list[RunRequest]:
    requests = (row.request for row in open_rows(connection) if row.system == system and row.state == "running")
    return list(map(RunRequest.model_validate_json, requests))


def queued(connection: Connection, system: str) -> list[tuple[RunRequest, str | None]]:
    """Each request comes with its actor."""
    rows = (row for row in open_rows(connection) if row.system == system and row.state == "queued")
    return [(RunRequest.model_validate_json(row.request), row.actor) for row in rows]


def last_took_all(connection: Connection, system: str) -> float | None:
    wanted = select(runs.c.created_at).where(runs.c.takes_all == true(), runs.c.system == system)
    created_at: float | None = connection.scalar(wanted.order_by(runs.c.id.desc()).limit(1))
    return created_at


def request_cancel(connection: Connection, run_id: str) -> Run:
    is_open = runs.c.state.in_(OPEN_STATES)
    connection.execute(update(runs).where(runs.c.id == run_id, is_open).values(cancel_requested=True))
    return get(connection, run_id)


def change(connection: Connection, run_id: str, **values: float | str | None) -> None:
    connection.execute(update(runs).where(runs.c.id == run_id).values(values))


def prune_routine(connection: Connection, system: str, older_than: float, before: str, limit: int) -> int:
    oldest = select(runs.c.id).where(runs.c.routine == true(), runs.c.system == system, runs.c.id < before)
    doomed = list(connection.scalars(oldest.where(runs.c.finished_at < older_than).order_by(runs.c.id).limit(limit)))
    return connection.execute(delete(runs).where(runs.c.id.in_(doomed))).rowcount if doomed else 0


def prune(connection: Connection, system: str, older_than: float, keep: str | None, limit: int) -> int:
    """Remove ended runs, oldest first, with their counts and problems."""
    oldest = select(runs.c.id, runs.c.finished_at).where(runs.c.system == system).order_by(runs.c.id).limit(limit)
    ended = (row for row in connection.execute(oldest) if row.finished_at and row.finished_at < older_than)
    doomed = [row.id for row in ended if row.id != keep]
    return connection.execute(delete(runs).where(runs.c.id.in_(doomed))).rowcount if doomed else 0


def _with_progress(connection: Connection, rows: Sequence[Row[Any]]) -> list[Run]:
    # The counts are read after the state, so an ended run never shows stale ones.
    by_run = progress.of_runs(connection, [row.id for row in rows])
    return [_run(row, by_run.get(row.id, [])) for row in rows]


def _run(row: Row[Any], steps: list[EntityProgress]) -> Run:
    plain = {name: getattr(row, name) for name in _PLAIN_FIELDS}
    return Run(request=RunRequest.model_validate_json(row.request), entities=steps, **plain)
