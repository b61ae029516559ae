"""Writes notifications in the transactions that give the reason, and sends them in the background."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial

import msgspec

from app.notify import alerts, messages, sending
from app.notify.news import News, Reported, news
from app.notify.receivers import EventName, NotifyRules, Receiver
from app.notify.sending import NotSent
from app.records.jsonio import decode, to_text
from app.store import Connection, Database, notifications
from app.store.engine.clock import now
from app.store.notifications import Notification
from app.store.runs import runs
from app.store.runs.runs import Run
from app.telemetry.logs import log

_POLL_SECONDS = 0.5
_REVIEW_SECONDS = 3
_LAST_TRY_SECONDS = 5
_LEASE_SECONDS = 2 * sending.PATIENCE_SECONDS
_LOCK = "(notifications)"


class Notifier:
    """`rules` are for the systems that have a receiver, and may be replaced at any time."""

    def __init__(self, database: Database, rules: Mapping[str, NotifyRules]) -> None:
        self.rules, self._database = rules, database
        self._sending: dict[str, asyncio.Task[None]] = {}  # Each receiver has a task, so that none holds up another.

    def run_ended(self, connection: Connection, run: Run) -> None:
        if (rules := self.rules.get(run.system)) and not run.request.dry_run and run.state != "cancelled":
            is_over = partial(alerts.is_over, connection, run.system, run)
            reported = _reported(connection, run.system)
            found = news(reported, alerts.of_run(connection, run), is_over, now(connection))
            _write(connection, run.system, rules, run, found, succeeded=_is_success_to_tell(run))

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._work())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])
            with suppress(Exception):  # A command that ends with its run has no later chance.
                await asyncio.wait_for(self._send_all_due(), _LAST_TRY_SECONDS)
            for sender in (senders := list(self._sending.values())):
                sender.cancel()
            await asyncio.gather(*senders, return_exceptions=True)

    async def review(self) -> None:
        """Look for what no run's end shows: a stall, and a cause whose records have been discarded."""
        for system, rules in self.rules.items():
            found, _ = await self._database.read(_standing_news, system, rules)
            if found.reported != await self._database.read(_reported, system):
                await self._database.write(system, _write_standing_news, system, rules)
        if await self._database.read(notifications.has_expired):
            given_up = await self._database.write(_LOCK, notifications.remove_expired)
            log.error("notifications_given_up", count=given_up)

    async def _work(self) -> None:
        reviewed = time.monotonic()
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await self._start_senders()
                if self.rules and time.monotonic() > reviewed + _REVIEW_SECONDS:
                    reviewed = time.monotonic()
                    await self.review()
            except Exception as error:
                log.warning("chore_failed", chore="notify", exc_info=error)

    async def _send_all_due(self) -> None:
        for _ in range(2):  # A sender that is under way may have looked before the last notification was written.
            await self._start_senders()
            if self._sending:
                await asyncio.wait(self._sending.values())

    async def _start_senders(self) -> None:
        due = await self._database.read(notifications.receivers_due) if self.rules else set()
        for system, rules in self.rules.items():
            for position, receiver in enumerate(rules.receivers):
                if (name := receiver.name_in(system)) in due and name not in self._sending:
                    self._sending[name] = asyncio.create_task(self._send_in_order(system, position, receiver))

    async def _send_in_order(self, system: str, position: int, receiver: Receiver) -> None:
        """All of a receiver's notifications go in order, so that a recovery does not overtake its alert."""
        name, write, after = receiver.name_in(system), self._database.write, 0
        logged = log.bind(system=system, receiver=position)
        try:
            while notification := await write(_LOCK, notifications.lease_next, name, after, _LEASE_SECONDS):
                after = notification.id
                try:
                    await _send(receiver, notification)
                except NotSent as failure:
                    logged.warning(
                        "notification_failed",
                        id=notification.message_id,
                        attempt=notification.attempts,
                        cause=str(failure),
                    )
                    await write(_LOCK, notifications.postpone, name, notification, and_later=not failure.is_refused)
                    if not failure.is_refused:
                        return
                else:
                    logged.info("notification_sent", id=notification.message_id)
                    await write(_LOCK, notifications.remove, notification.id)
        except Exception as error:  # The notification's lease runs out, and it is tried again.
            logged.warning("chore_failed", chore="notify", exc_info=error)
        finally:
            del self._sending[name]


async def _send(receiver: Receiver, notification: Notification) -> None:
    address = receiver.url.get_secret_value()
    if receiver.is_webhook:
        await sending.send_webhook(address, receiver.secret, notification.message_id, notification.body)
    else:
        message = decode(notification.body)
        is_alert = message["type"] not in ("run.recovered", "run.succeeded")
        await sending.send_by_apprise(address, *messages.in_words(message), is_alert=is_alert)


def _is_success_to_tell(run: Run) -> bool:
    """An automatic run, which is one that leaves waiting records alone, is news only if it changed Meadow."""
    counts = run.counts
    has_written = counts.created + counts.updated + counts.deleted > 0
    return run.state == "succeeded" and (run.request.retry_waiting or has_written)


def _reported(connection: Connection, system: str) -> list[Reported]:
    return msgspec.json.decode(notifications.reported(connection, system), type=list[Reported])


def _standing_news(connection: Connection, system: str, rules: NotifyRules) -> tuple[News, str | None]:
    stall, is_over = alerts.stall(connection, system, rules), partial(alerts.is_over, connection, system, None)
    return news(_reported(connection, system), [alerts.STALLED] if stall else [], is_over, now(connection)), stall


def _write_standing_news(connection: Connection, system: str, rules: NotifyRules) -> None:
    found, stall = _standing_news(connection, system, rules)
    under_way = (runs.get(connection, row.id) for row in runs.open_rows(connection) if row.system == system)
    run = next(under_way, None) or next(iter(runs.last_deliveries(connection, system, 1)), None)
    _write(connection, system, rules, run, found, stall=stall)


def _write(
    connection: Connection,
    system: str,
    rules: NotifyRules,
    run: Run | None,
    found: News,
    *,
    stall: str | None = None,
    succeeded: bool = False,
) -> None:
    notifications.set_reported(connection, system, to_text(found.reported))
    events: list[EventName] = ["recovered"] if found.ended else []
    events += found.begun
    if succeeded:
        events.append("succeeded")
    for event in events:
        groups = alerts.undelivered(connection, run) if run and event in ("failed", "partial", "held") else []
        ended = found.ended if event == "recovered" else []
        data = messages.describe(system, run, groups, rules.public_url)
        only_held = all(group.is_held for group in groups)
        repeats_held = event == "partial" and "held" in events and only_held
        wanting = (receiver for receiver in rules.receivers if receiver.wants(event, ended))
        receivers = [receiver.name_in(system) for receiver in wanting if not (repeats_held and "held" in receiver.on)]
        notifications.add(connection, receivers, messages.body(event, now(connection), data, stall, ended))
