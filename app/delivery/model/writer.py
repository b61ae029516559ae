"""Stage 7, and all else that a run changes. A real run and a dry run differ only in their writer."""

from collections.abc import Callable, Sequence
from typing import Protocol

from app.delivery.locate.finder import Location
from app.delivery.locate.owners import Owners
from app.delivery.model.options import Target
from app.delivery.model.values import Result, Write
from app.store import Connection
from app.store.entities import Entity

Report = Callable[[list[Result]], None]


class Writer(Protocol):
    async def begin_run(self) -> None: ...

    async def end_run(self) -> None: ...

    async def begin_entity(self, target: Target, repeat_prefix: str | None) -> None: ...

    def lock_guids(self, connection: Connection, target: Target) -> None:
        """No other run chooses among the entity's GUIDs until the transaction ends."""

    def owners(self, connection: Connection, target: Target, locations: Sequence[Location]) -> Owners:
        """Who holds the GUIDs in `locations`."""

    def reserve(
        self, connection: Connection, target: Target, owners: Owners, writes: Sequence[Write], results: Sequence[Result]
    ) -> None:
        """Keep what `identify` decided, before anything is sent."""

    def expect(self, target: Target, requests: Sequence[Sequence[Write]]) -> None:
        """These are to be sent next, in this order."""

    async def send(self, target: Target, writes: Sequence[Write], report: Report) -> None:
        """One batch of upserts, or one delete. The results so far are reported even if it raises."""

    async def before_save(self, entity: Entity, results: Sequence[Result]) -> None:
        """What must not be lost if the process ends right after `save`, and cannot be in its transaction."""

    def save(self, connection: Connection, entity: Entity, results: Sequence[Result]) -> None:
        """Bring the buffer, and all that we remember, up to date."""

    async def after_save(self, results: Sequence[Result]) -> None:
        """Called once that transaction is committed."""
