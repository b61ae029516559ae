"""Sees a run through from its claim to its final state, whatever the work is."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict

from structlog.contextvars import bound_contextvars

from app.errors import RunFailure
from app.meadow.cancellation import Cancellation
from app.meadow.errors import MeadowFailure
from app.meadow.trouble import RequestTrouble
from app.runs import lifecycle
from app.runs.lifecycle import OnEnd
from app.runs.recorder import RunRecorder, Work
from app.store import Connection, Database, StoreUnavailable, totals
from app.store.runs import claims, runs
from app.store.runs.claims import Claim, Superseded, SystemBusy
from app.store.runs.runs import Run, RunRequest, RunState
from app.telemetry.logs import log
from app.telemetry.meter import Meter

_WATCH_SECONDS = 0.25
_HEARTBEAT_SECONDS = 3
_LEASE_SECONDS = claims.STALE_SECONDS / 2
_LARGE_RUN = 1000
_CANCEL_GRACE = 5
_SHUTDOWN_GRACE = 20


class _Cancelled(Exception):
    pass


class _ShuttingDown(Exception):
    pass


class RunExecutor:
    def __init__(self, database: Database, meter: Meter, on_end: OnEnd | None = None) -> None:
        self.stopping = False
        self._database, self._meter, self._on_end = database, meter, on_end
        self._cancellations: dict[Cancellation, str] = {}  # The value is the run's ID.
        self._some_run_ended = asyncio.Event()

    async def drain(self, system: str, work: Work, before_claim: Callable[[Connection], None] | None = None) -> int:
        """Execute the system's open runs, oldest first, until there is none or the process stops. Return how many."""

        def claim_next(connection: Connection) -> Claim | None:
            if before_claim:
                before_claim(connection)
            return lifecycle.claim_next(connection, system, self._on_end)

        executed = 0
        while not self.stopping:
            try:
                claim = await self._database.write(system, claim_next)
                if claim is None:
                    break
                await self.execute(claim, work)
                executed += 1
            except Superseded:
                break
            except (SystemBusy, StoreUnavailable):
                await asyncio.sleep(1)
        return executed

    async def run_now(self, system: str, request: RunRequest, work: Work) -> Run:
        """Execute a run of this program's own, as soon as the system has no other running."""
        while True:
            with suppress(SystemBusy):
                claim = await self._database.write(system, lifecycle.claim_direct, system, request, self._on_end)
                break
            await asyncio.sleep(_WATCH_SECONDS)
        await self.execute(claim, work)
        return await self._database.read(runs.get, claim.run_id)

    async def cancel(self, run: Run) -> Run:
        """A run of this process starts no more requests. One of another process finds out when it next looks."""
        cancelled = await self._database.write(run.system, lifecycle.cancel, run.id)
        for cancellation, run_id in self._cancellations.items():
            if run_id == run.id:
                cancellation.cancel(_Cancelled())
        return cancelled

    def stop(self) -> None:
        """Let the requests in flight finish, and leave each run to be resumed."""
        self.stopping = True
        for cancellation in self._cancellations:
            cancellation.cancel(_ShuttingDown())
        self._announce()

    async def wait_for(self, run_id: str, seconds: float) -> Run | None:
        deadline = time.monotonic() + seconds
        while True:
            ended = self._some_run_ended
            run = await self._database.read(runs.find, run_id)
            left = deadline - time.monotonic()
            if run is None or not run.is_open or left <= 0 or self.stopping:
                return run
            with suppress(TimeoutError):  # Another process may be the one that ends it.
                await asyncio.wait_for(ended.wait(), min(left, _WATCH_SECONDS))

    async def save_measurements(self) -> None:
        if increments := self._meter.take():
            try:
                await self._database.write("(totals)", totals.add, increments)
            except StoreUnavailable:
                self._meter.add(increments)

    async def execute(self, claim: Claim, work: Work) -> None:
        cancellation = Cancellation()
        self._cancellations[cancellation] = claim.run_id
        if claim.is_cancelled:
            cancellation.cancel(_Cancelled())
        if self.stopping:
            cancellation.cancel(_ShuttingDown())
        with bound_contextvars(run_id=claim.run_id, system=claim.system):
            log.info("run_started", kind=claim.request.kind, attempt=claim.attempt)
            try:
                reason = await self._supervise(claim, cancellation, work)
                await self.save_measurements()
                with suppress(StoreUnavailable):
                    await self._save_trouble(claim, cancellation.trouble)
                await self._end(claim, reason)
            except Superseded:
                log.warning("run_superseded")
                raise
            finally:
                del self._cancellations[cancellation]
                self._announce()

    async def _supervise(self, claim: Claim, cancellation: Cancellation, work: Work) -> BaseException | None:
        """Return why the work ended early, if it did."""
        task = asyncio.ensure_future(work(RunRecorder(self._database, claim, cancellation)))
        helpers = [
            asyncio.create_task(self._watch(claim, cancellation)),
            asyncio.create_task(_after_grace(cancellation, task)),
        ]
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            cancellation.cancel(_Cancelled())
            await asyncio.wait([task])
            await self._end(claim, cancellation.reason)
            raise
        finally:
            for helper in helpers:
                helper.cancel()
        if task.cancelled() or task.exception():
            return cancellation.reason or task.exception()
        return None

    async def _watch(self, claim: Claim, cancellation: Cancellation) -> None:
        beaten = time.monotonic()
        try:
            while True:
                if self._database.is_shared:
                    cancellation.valid_until = beaten + _LEASE_SECONDS
                await asyncio.sleep(_WATCH_SECONDS)
                await self._save_trouble(claim, cancellation.trouble)
                if (now := time.monotonic()) > beaten + _HEARTBEAT_SECONDS:
                    await self._database.write("(heartbeats)", claims.heartbeat, claim)
                    beaten = now
                if await self._database.read(claims.check, claim):
                    cancellation.cancel(_Cancelled())
        except Exception as error:
            cancellation.cancel(error)

    async def _save_trouble(self, claim: Claim, trouble: RequestTrouble) -> None:
        if change := trouble.take_change():
            await asyncio.shield(self._database.write("(heartbeats)", claims.note_trouble, claim, *change))

    async def _end(self, claim: Claim, reason: BaseException | None) -> None:
        if isinstance(reason, Superseded):
            raise reason
        while True:
            try:
                if isinstance(reason, _ShuttingDown | StoreUnavailable):
                    await self._database.write(claim.system, lifecycle.release, claim, self._on_end)
                    log.warning("run_interrupted", cause=type(reason).__name__.lstrip("_"))
                    if isinstance(reason, StoreUnavailable):
                        raise reason
                    return
                run = await self._database.write(
                    claim.system, lifecycle.finish, claim, *_final_state(reason), self._on_end
                )
            except StoreUnavailable as error:
                if error is reason or self.stopping or claim.direct:
                    raise
                await asyncio.sleep(1)
                continue
            log.info("run_ended", state=run.state, **asdict(run.counts))
            if run.counts.total - run.counts.waiting > _LARGE_RUN:
                self._announce()
                await self._database.checkpoint()
            return

    def _announce(self) -> None:
        self._some_run_ended.set()
        self._some_run_ended = asyncio.Event()


async def _after_grace(cancellation: Cancellation, task: "asyncio.Future[None]") -> None:
    """A request that hangs must not hold up a stop. Its keys stay marked as in flight."""
    await cancellation.cancelled.wait()
    await asyncio.sleep(_SHUTDOWN_GRACE if isinstance(cancellation.reason, _ShuttingDown) else _CANCEL_GRACE)
    task.cancel()


def _final_state(reason: BaseException | None) -> tuple[RunState | None, str | None]:
    if reason is None:
        return None, None
    if isinstance(reason, _Cancelled):
        return "cancelled", None
    if isinstance(reason, MeadowFailure | RunFailure):
        return "failed", str(reason)
    log.error("run_crashed", exc_info=reason)
    return "failed", f"An internal error ({type(reason).__name__}) stopped the run; the log has its place."
