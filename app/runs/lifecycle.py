"""Every change of a run's state. Whichever way a run ends, it ends in `_end`."""

from collections.abc import Callable

from app.records.codes import Code
from app.store import Connection, entities, totals, unused_entities
from app.store.buffer import buffer
from app.store.engine.clock import now
from app.store.keys import guid_map, wakeups
from app.store.runs import claims, problems, progress, runs
from app.store.runs.claims import Claim, SystemBusy
from app.store.runs.runs import Run, RunRequest, RunState
from app.store.tables import OUTCOMES
from app.telemetry import meter

OnEnd = Callable[[Connection, Run], None]  # It is called in the transaction that ends a run.

_FEW_RECORDS = 100
_ABANDONED = "The program that started this run ended before it. Its remaining records are still buffered."


def claim_next(connection: Connection, system: str, on_end: OnEnd | None = None) -> Claim | None:
    waiting = _take_over(connection, system, on_end)
    return claims.claim(connection, waiting[0]) if waiting else None


def claim_direct(connection: Connection, system: str, request: RunRequest, on_end: OnEnd | None) -> Claim:
    _take_over(connection, system, on_end)
    return claims.claim(connection, runs.record(connection, system, request, None, direct=True))


def release(connection: Connection, claim: Claim, on_end: OnEnd | None) -> None:
    claims.check(connection, claim)
    _give_up(connection, claim.run_id, on_end, direct=claim.direct)


def release_all(connection: Connection, on_end: OnEnd | None = None) -> None:
    """The only process of a database calls this at its start, when whoever held a run is gone."""
    for row in runs.open_rows(connection):
        _give_up(connection, row.id, on_end, direct=row.direct)


def cancel(connection: Connection, run_id: str) -> Run:
    """A queued run ends at once. A running one is asked to, and its worker ends it."""
    run = runs.request_cancel(connection, run_id)
    return _end(connection, run_id, "cancelled", None, None) if run.state == "queued" else run


def finish(
    connection: Connection, claim: Claim, state: RunState | None, error: str | None, on_end: OnEnd | None = None
) -> Run:
    """Without a `state`, the work ran to its end, and the counts decide."""
    claims.check(connection, claim)
    return _end(connection, claim.run_id, state or _completed(connection, claim.run_id), error, on_end)


def _completed(connection: Connection, run_id: str) -> RunState:
    progress.complete(connection, run_id)
    counts = runs.get(connection, run_id).counts
    return "partial" if counts.failed or counts.waiting else "succeeded"


def _take_over(connection: Connection, system: str, on_end: OnEnd | None) -> list[str]:
    """Return the runs that are queued afterwards. Raise `SystemBusy` if a running one still has its worker."""
    rows = [row for row in runs.open_rows(connection) if row.system == system]
    for row in rows:
        if row.state == "running":
            if not claims.is_stale(connection, row.heartbeat_at):
                raise SystemBusy
            _give_up(connection, row.id, on_end, direct=row.direct)
    return [row.id for row in rows if row.state == "queued" or not (row.direct or row.passes)]


def _give_up(connection: Connection, run_id: str, on_end: OnEnd | None, *, direct: bool) -> None:
    if runs.get(connection, run_id).passes:  # What it has not delivered is pending, for whichever run comes next.
        _end(connection, run_id, _completed(connection, run_id), None, on_end)
    elif direct:  # Its hooks and options were the program's own, so no worker can resume it.
        _end(connection, run_id, "failed", _ABANDONED, on_end)
    else:
        runs.change(connection, run_id, state="queued", trouble=None)


def _end(connection: Connection, run_id: str, state: RunState, error: str | None, on_end: OnEnd | None) -> Run:
    in_flight = _count_in_flight(connection, runs.get(connection, run_id)) if state in ("cancelled", "failed") else 0
    runs.change(
        connection, run_id, state=state, error=error, trouble=None, in_flight=in_flight, finished_at=now(connection)
    )
    run = runs.get(connection, run_id)
    if _is_routine(connection, run):
        runs.change(connection, run_id, routine=True)
    totals.add(connection, _measurements(run))
    if not run.request.dry_run:  # That of a post is on a database where most tables cannot be written.
        unused_entities.remove(connection, run.system)
    if run.request.writes and state in ("succeeded", "partial") and not run.passes:
        _queue_relinking(connection, run.system)
    if on_end:
        on_end(connection, run)
    return run


def _is_routine(connection: Connection, run: Run) -> bool:
    counts = run.counts
    if not run.request.takes_only_new or run.state not in ("succeeded", "partial") or run.retries:
        return False
    groups = problems.groups(connection, run.id)
    return counts.total - counts.waiting <= _FEW_RECORDS and all(group.code == Code.STILL_WAITING for group in groups)


def _count_in_flight(connection: Connection, run: Run) -> int:
    begun = {step.entity for step in run.entities if step.started_at and run.request.writes}
    ids = [entity.id for entity in entities.of_system(connection, run.system) if entity.name in begun]
    if run.request.delivers:
        return sum(buffer.count_in_flight(connection, entity_id) for entity_id in ids)
    return sum(len(guid_map.in_flight(connection, entity_id)) for entity_id in ids)


def _queue_relinking(connection: Connection, ended_in: str) -> None:
    """Another system with rows whose parent has a new ID gets a run for them, unless a cancel has paused it."""
    for system in {system for system, _ in wakeups.with_moved_parents(connection)} - {ended_in}:
        if not any(run.cancel_requested for run in runs.last_deliveries(connection, system, 1)):
            runs.enqueue(connection, system, RunRequest(entities=[], retry_failed=False))


def _measurements(run: Run) -> meter.Increments:
    if run.started_at is None or run.finished_at is None:
        return []
    measured = meter.RUN_SECONDS.observed(run.finished_at - run.started_at, run.system, run.request.kind, run.state)
    for step in run.entities if run.request.writes else ():
        for outcome in OUTCOMES:
            measured += meter.OUTCOMES.counted(run.system, step.entity, outcome, amount=getattr(step.counts, outcome))
    return measured
