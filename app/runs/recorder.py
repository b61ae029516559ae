"""Everything that a run writes to our database."""

import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Concatenate, ParamSpec, TypeVar

from app.meadow.cancellation import Cancellation
from app.records.problems import Problem
from app.store import Connection, Database
from app.store.runs import claims, problems, progress
from app.store.runs.claims import Claim

P = ParamSpec("P")
T = TypeVar("T")
Drain = Callable[[], Awaitable[None]]
LetPass = Callable[[Drain | None], Awaitable[bool]]


class RunRecorder:
    """Each write first checks that the run is still this worker's, in the same transaction."""

    def __init__(self, database: Database, claim: Claim, cancellation: Cancellation) -> None:
        self.database, self.claim, self.cancellation = database, claim, cancellation
        self.run_id, self.request = claim.run_id, claim.request
        self.passing: LetPass | None = None
        self.passed_at = -math.inf  # This is when another run last went between this one's pages.

    async def let_pass(self, drain: Drain | None = None) -> None:
        """Call it between pages. `drain` waits until this run's writes so far have ended and are recorded."""
        if self.passing and await self.passing(drain):
            self.passed_at = time.monotonic()

    async def write(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self.write_in(self.claim.system, work, *args, **kwargs)

    async def write_in(
        self, system: str, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        def checked(connection: Connection) -> T:
            claims.check(connection, self.claim)
            return work(connection, *args, **kwargs)

        return await self.database.write(system, checked)

    def count(
        self,
        connection: Connection,
        entity: str,
        outcomes: Mapping[str, int],
        found: Iterable[tuple[str | None, Problem]],
        outcomes_by_key: Mapping[str | None, str] | None = None,
    ) -> None:
        progress.count(connection, self.run_id, entity, Counter(outcomes))
        problems.add(connection, self.run_id, entity, found, outcomes_by_key)

    def set_cursor(self, connection: Connection, entity: str, cursor: str | None) -> None:
        progress.change(connection, self.run_id, entity, cursor=cursor)


Work = Callable[[RunRecorder], Awaitable[None]]
