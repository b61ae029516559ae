"""Who executes a run. The run's row is the truth: a worker whose attempt number is not the row's records nothing."""

from dataclasses import dataclass

from sqlalchemy import Connection, Double, Update, bindparam, func, select, update

from app.errors import BridgeError
from app.store.engine.clock import now
from app.store.runs.runs import RunRequest
from app.store.tables import runs

STALE_SECONDS = 20
_STANDING = select(runs.c.attempt, runs.c.state, runs.c.cancel_requested).where(runs.c.id == bindparam("run_id"))
_CLAIM = (
    update(runs)
    .where(runs.c.id == bindparam("run_id"))
    .values(
        state="running",
        attempt=runs.c.attempt + 1,
        started_at=func.coalesce(runs.c.started_at, bindparam("at", type_=Double)),
        heartbeat_at=bindparam("beat"),
    )
    .returning(runs)
)


class Superseded(BridgeError):
    """Another worker has taken the run over. Stop, and leave it alone."""


class SystemBusy(BridgeError):
    """Another run of the system is executing. Try again shortly."""


@dataclass(frozen=True)
class Claim:
    run_id: str
    system: str
    attempt: int
    request: RunRequest
    direct: bool
    is_cancelled: bool = False  # A cancel was asked for, and the worker of that time did not live to end the run.


def check(connection: Connection, claim: Claim) -> bool:
    """Confirm the claim, and return whether a cancel has been asked for. Every write of a run starts with this."""
    row = connection.execute(_STANDING, {"run_id": claim.run_id}).first()
    if row is None or (row.attempt, row.state) != (claim.attempt, "running"):
        raise Superseded
    return bool(row.cancel_requested)


def heartbeat(connection: Connection, claim: Claim) -> None:
    """A heartbeat needs no turn among the system's writes, which a large upload may hold for long."""
    if not connection.execute(_while_ours(claim).values(heartbeat_at=_shared_time(connection))).rowcount:
        raise Superseded


def note_trouble(connection: Connection, claim: Claim, cause: str | None, more_retries: int) -> None:
    connection.execute(_while_ours(claim).values(trouble=cause, retries=runs.c.retries + more_retries))


def is_stale(connection: Connection, heartbeat_at: float) -> bool:
    return _shared_time(connection) - heartbeat_at >= STALE_SECONDS


def claim(connection: Connection, run_id: str) -> Claim:
    row = connection.execute(_CLAIM, {"run_id": run_id, "at": now(connection), "beat": _shared_time(connection)}).one()
    request = RunRequest.model_validate_json(row.request)
    return Claim(row.id, row.system, row.attempt, request, row.direct, row.cancel_requested)


def _while_ours(claim: Claim) -> Update:
    return update(runs).where(runs.c.id == claim.run_id, runs.c.attempt == claim.attempt, runs.c.state == "running")


def _shared_time(connection: Connection) -> float:
    """Workers on different machines compare heartbeats by the database's clock."""
    if connection.dialect.name == "postgresql":
        return float(connection.execute(select(func.extract("epoch", func.clock_timestamp()))).scalar_one())
    return now(connection)
