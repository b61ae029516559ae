"""The alerts that a run's end or a system's standing shows, and when each is over."""

import re

from app.notify.news import Alert
from app.notify.receivers import NotifyRules
from app.records.codes import Code
from app.records.jsonio import digest
from app.store import Connection, entities
from app.store.buffer import buffer, causes
from app.store.buffer.buffer import Selection
from app.store.engine.clock import now
from app.store.runs import problems, runs
from app.store.runs.problems import ProblemGroup
from app.store.runs.runs import Run

STALLED = Alert("stalled")

_REASONS_TO_WAIT = (Code.MISSING_REFERENCE, Code.NO_MATCH, Code.MATCH_PENDING)


def undelivered(connection: Connection, run: Run) -> list[ProblemGroup]:
    """Return the run's problem groups that keep records out of Meadow."""
    groups = problems.groups(connection, run.id) if run.counts.failed or run.counts.waiting else []
    return [
        group
        for group in groups
        if group.severity == "error" or group.is_held or (run.counts.waiting and group.code in _REASONS_TO_WAIT)
    ]


def of_run(connection: Connection, run: Run) -> list[Alert]:
    kind = run.request.kind
    if run.state == "failed":  # Ports, counts and times in its error do not make it another alert.
        return [Alert("failed", kind, digest(re.sub(r"\d", "", run.error or "").encode()))]
    groups = undelivered(connection, run) if run.state == "partial" else []
    by_cause = (Alert("partial", kind, group.code, group.entity, group.field) for group in groups)
    found = [alert for alert in by_cause if run.request.delivers and _is_buffered(connection, run.system, alert)]
    if not found:
        # Without a cause in a buffer, as after a reconcile, the alert lasts until a run of that kind no longer has it.
        lasting = (group for group in groups if group.severity == "error" or not run.request.delivers)
        found = [Alert("partial", kind, f"{group.entity} {group.code}") for group in lasting]
    holding = {name for group in groups if group.is_held for name in (group.code, f"{group.entity} {group.code}")}
    held = (Alert("held", kind, alert.code, alert.entity) for alert in found if alert.code in holding)
    return [*found, *held]


def is_over(connection: Connection, system: str, ended: Run | None, alert: Alert) -> bool:
    """Only an alert that is not seen just now is asked about. `ended` is the run that has just ended, if any."""
    if alert == STALLED:
        return ended is None
    if alert.entity:
        entity = entities.find(connection, system, alert.entity)
        may_fail_again = entity is not None and buffer.has_pending_retries(connection, entity.id)
        return not (may_fail_again or _is_buffered(connection, system, alert))
    if ended is None or ended.request.kind != alert.run_kind or ended.state == "failed":
        return False
    if alert.kind == "failed" and not any(step.started_at for step in ended.entities):
        return False  # It had nothing to ask Meadow.
    if alert.kind == "failed" and ended.request.delivers and ended.request.entities is not None:
        # A run of other entities says nothing about the server that failed.
        return not any(entity.pending for entity in entities.of_system(connection, system))
    return True


def stall(connection: Connection, system: str, rules: NotifyRules) -> str | None:
    """Say what is not moving, if the system has had work and made no progress for too long."""
    open_runs = [runs.get(connection, row.id) for row in runs.open_rows(connection) if row.system == system]
    patience, at = rules.stalled_seconds, now(connection)
    latest = [*open_runs, *runs.last_deliveries(connection, system, 1)]
    steps = (step for run in latest for step in run.entities if step.counts.remaining < step.counts.total)
    moved_at = max((step.advanced_at or 0 for step in steps), default=0)
    if open_runs and at - max(moved_at, open_runs[0].started_at or open_runs[0].created_at) >= patience:
        if open_runs[0].state == "queued":
            return f"No worker has taken a run that has been queued for more than {patience:g} s."
        return f"A run has made no progress for more than {patience:g} s. {open_runs[0].trouble or ''}".strip()
    if rules.interval_seconds is None:
        return None
    ended = [run for run in runs.last_deliveries(connection, system, 3) if not run.is_open]
    is_blocked = bool(ended) and ended[0].state in ("failed", "cancelled")
    # A corrected record keeps the time of its first post, which would make it overdue at once.
    oldest = (
        buffer.oldest_by_state(connection, entity).get("pending")
        if is_blocked
        else buffer.oldest_untried(connection, entity.id)
        for entity in entities.of_system(connection, system)
    )
    if at - max(moved_at, min(filter(None, oldest), default=at) + rules.interval_seconds) < patience:
        return None
    cause = "A cancel has paused automatic runs" if latest and latest[-1].cancel_requested else "No run gets through"
    return f"{cause}, and pending records are more than {patience:g} s overdue."


def _is_buffered(connection: Connection, system: str, alert: Alert) -> bool:
    entity = entities.find(connection, system, alert.entity or "")
    return entity is not None and causes.has_any(connection, entity, Selection(None, alert.code, alert.field))
