"""All that a run changes goes through its writer. A real run and a dry run differ only in that."""

from collections.abc import Callable, Sequence

from app.delivery.locate.finder import Location
from app.delivery.locate.owners import Owners, read_owners
from app.delivery.model.options import Target
from app.delivery.model.values import Result, Write
from app.store import Connection
from app.store.entities import Entity

Report = Callable[[list[Result]], None]


class Writer:
    """A step does nothing unless a writer overrides it."""

    async def begin_run(self) -> None:
        """Put right what an interrupted run has left."""

    async def end_run(self) -> None:
        """Take back the notes of requests that never left."""

    async def begin_entity(self, target: Target, repeat_prefix: str | None) -> None:
        """With a `repeat_prefix`, exact repeats of the last delivery may leave the buffer at once."""

    def lock_guids(self, connection: Connection, target: Target) -> None:
        """No other run chooses among the entity's GUIDs until the transaction ends."""

    def owners(self, connection: Connection, target: Target, locations: Sequence[Location]) -> Owners:
        return read_owners(connection, target.entity.name, target.entity.id, locations)

    def reserve(
        self, connection: Connection, target: Target, owners: Owners, writes: Sequence[Write], results: Sequence[Result]
    ) -> None:
        """Keep what `identify` decided, before anything is sent."""

    def expect(self, target: Target, requests: Sequence[Sequence[Write]]) -> None:
        """Learn which requests are to be sent next, in this order."""

    async def send(self, target: Target, writes: Sequence[Write], report: Report) -> None:
        """Send one batch of upserts, or one delete. The results so far are reported even if it raises."""

    async def before_save(self, entity: Entity, results: Sequence[Result]) -> None:
        """Store what cannot be in the transaction of `save`, and must not be lost if the process ends after that."""

    def save(self, connection: Connection, entity: Entity, results: Sequence[Result]) -> None:
        """Bring the buffer, and all that we remember, up to date."""

    async def after_save(self, results: Sequence[Result]) -> None:
        """This is called once the transaction of `save` is committed."""
