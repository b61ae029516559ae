"""Who executes a run. The run's row is the truth: a worker whose attempt number is not the row's records nothing."""

import time
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, func, select, update

from app.store import runs as run_rows
from app.store import totals, unused_entities
from app.store.runs import Run, RunRequest, State
from app.store.tables import OUTCOMES, runs
from app.telemetry import meter

STALE_SECONDS = 20
_ABANDONED = "The program that started this run ended before it. Its remaining records are still buffered."
_STANDING = select(runs.c.attempt, runs.c.state, runs.c.cancel_requested).where(runs.c.id == bindparam("run_id"))


class Superseded(Exception):
    """Another worker has taken the run over. Stop, and leave it alone."""


class SystemBusy(Exception):
    """Another run of the system is executing. Try again shortly."""


@dataclass(frozen=True)
class Claim:
    run_id: str
    system: str
    attempt: int
    request: RunRequest
    direct: bool


def claim_next(connection: Connection, system: str) -> Claim | None:
    _make_way(connection, system)
    waiting = next((row for row in run_rows.open_rows(connection) if row.system == system), None)
    return _claim(connection, waiting.id) if waiting else None


def claim_direct(connection: Connection, system: str, request: RunRequest) -> Claim:
    _make_way(connection, system)
    return _claim(connection, run_rows.record(connection, system, request, direct=True))


def release_all(connection: Connection) -> None:
    """For the only process of a database, at its start: whoever held a run is gone."""
    for row in run_rows.open_rows(connection):
        _give_up(connection, row.id, row.direct)


def check(connection: Connection, claim: Claim) -> bool:
    """Whether a cancel has been asked for. Every write of a run starts with this."""
    row = connection.execute(_STANDING, {"run_id": claim.run_id}).first()
    if row is None or (row.attempt, row.state) != (claim.attempt, "running"):
        raise Superseded
    return bool(row.cancel_requested)


def heartbeat(connection: Connection, claim: Claim) -> None:
    """It needs no turn among the system's writes, which a large upload may hold for long."""
    ours = (runs.c.id == claim.run_id) & (runs.c.attempt == claim.attempt) & (runs.c.state == "running")
    if not connection.execute(update(runs).where(ours).values(heartbeat_at=_clock(connection))).rowcount:
        raise Superseded


def release(connection: Connection, claim: Claim) -> None:
    check(connection, claim)
    _give_up(connection, claim.run_id, claim.direct)


def finish(connection: Connection, claim: Claim, state: State | None, error: str | None) -> Run:
    """Without a `state`, the counts decide it."""
    check(connection, claim)
    run, now = run_rows.get(connection, claim.run_id), time.time()
    state = state or ("partial" if run.counts.failed or run.counts.waiting or run.counts.remaining else "succeeded")
    connection.execute(update(runs).where(runs.c.id == run.id).values(state=state, error=error, finished_at=now))
    measured = meter.RUN_SECONDS.observed(now - (run.started_at or now), run.system, run.request.kind, state)
    if run.request.delivers:
        for entity in run.entities:
            for outcome in OUTCOMES:
                measured += meter.OUTCOMES.counted(
                    run.system, entity.entity, outcome, amount=getattr(entity.counts, outcome)
                )
    totals.add(connection, measured)
    unused_entities.remove(connection, claim.system)
    return run_rows.get(connection, claim.run_id)


def _make_way(connection: Connection, system: str) -> None:
    for row in run_rows.open_rows(connection):
        if row.system == system and row.state == "running":
            if _clock(connection) - row.heartbeat_at < STALE_SECONDS:
                raise SystemBusy
            _give_up(connection, row.id, row.direct)


def _give_up(connection: Connection, run_id: str, direct: bool) -> None:
    values = {"state": "failed", "error": _ABANDONED, "finished_at": time.time()} if direct else {"state": "queued"}
    connection.execute(update(runs).where(runs.c.id == run_id).values(values))


def _claim(connection: Connection, run_id: str) -> Claim:
    taken = update(runs).where(runs.c.id == run_id).returning(runs)
    row = connection.execute(
        taken.values(
            state="running",
            attempt=runs.c.attempt + 1,
            started_at=func.coalesce(runs.c.started_at, time.time()),
            heartbeat_at=_clock(connection),
        )
    ).one()
    return Claim(row.id, row.system, row.attempt, RunRequest.model_validate_json(row.request), row.direct)


def _clock(connection: Connection) -> float:
    """Workers on different machines compare heartbeats by the database's clock."""
    if connection.dialect.name == "postgresql":
        return float(connection.execute(select(func.extract("epoch", func.clock_timestamp()))).scalar_one())
    return time.time()
