"""A snapshot is all that the source has of an entity. When it closes, the system's other keys become deletes."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from app.ingest.identity import entity_for
from app.ingest.refusals import IngestRefused
from app.ingest.snapshots.endings import Ending
from app.ingest.snapshots.removal import Removal, remove_unseen
from app.records.codes import Code
from app.records.jsonio import to_text
from app.records.problems import quoted
from app.store import Connection, entities
from app.store.engine.clock import now
from app.store.keys import snapshots
from app.store.keys.snapshots import Snapshot
from app.systems import System

_NOT_REMOVED = "Nothing was stored or removed."


@dataclass(frozen=True)
class SnapshotUpload:
    """One request's share in snapshots: the whole of them, or with an `id`, one part or the close.

    Without `entities`, it covers all that the records have. `rows` is asked once the input has been read.
    """

    entities: Collection[str] | None
    rows: Callable[[], int]
    expect: int | None = None
    id: str | None = None
    closes: bool = True
    is_of_some: bool = False  # The request has the records of other entities too, which are ordinary posts.

    def begin(
        self, connection: Connection, system: System, records: Counter[str], last_keys: Mapping[str, Mapping[str, bool]]
    ) -> dict[str, Snapshot]:
        """Call it before the records are buffered. `records` counts them by entity."""

        def ending(name: str) -> str:
            return to_text(Ending.of(connection, entity_for(connection, system, name), last_keys.get(name, {})))

        names = sorted(records if self.entities is None else self.entities)
        if self.id is None:
            self.check(names, records)
            return {name: start(connection, system, name)._replace(ending=ending(name)) for name in names}
        if len(names) != 1:
            raise _incomplete("A part holds the records of one entity.")
        (name,) = names
        snapshot = _find(connection, system, name, self.id)
        if self.closes:
            _check_parts(snapshot, self.expect)
            _check_count(snapshot.row_count, self.expect)
            _check_not_empty(name, snapshot.record_count, self.expect)
        else:
            _check_count(self.rows(), self.expect)
            counts = (snapshot.row_count + self.rows(), snapshot.record_count + records[name], snapshot.unfinished - 1)
            expires_at, last = now(connection) + _lifetime(system), ending(name) if records[name] else snapshot.ending
            snapshots.save(connection, Snapshot(snapshot.id, snapshot.entity_id, *counts, expires_at, last))
        return {name: snapshot}

    def count_as_repeat(self, connection: Connection, system: System) -> None:
        """A part that was stored before under the same idempotency key must not count as unfinished."""
        if self.id and not self.closes:
            announce_part(connection, system, self.id, -1)

    def check(self, names: Sequence[str], records: Counter[str]) -> None:
        _check_count(self.rows(), self.expect)
        if not (names or self.is_of_some):
            raise _incomplete("The snapshot has no records, and names no entity.")
        for name in names:
            _check_not_empty(name, records[name], self.expect)

    def close(
        self,
        connection: Connection,
        system: System,
        opened: Mapping[str, Snapshot],
        removal: Removal,
        allowed: frozenset[str],
    ) -> None:
        allowed = allowed if self.expect is None else allowed | {Code.SNAPSHOT_CUT}
        for name, snapshot in opened.items():
            remove_unseen(connection, system, name, snapshot, removal, allowed)
            snapshots.remove(connection, snapshot)


def start(connection: Connection, system: System, entity: str) -> Snapshot:
    return snapshots.start(connection, entity_for(connection, system, entity).id, _lifetime(system))


def announce_part(connection: Connection, system: System, snapshot_id: str, count: int = 1) -> None:
    """Commit this before the part is read. Whatever then keeps it from being stored, the close will know."""
    for entity in entities.of_system(connection, system.name):
        for snapshot in snapshots.of_entity(connection, entity.id) if entity.has_snapshots else ():
            if snapshot.id == snapshot_id:
                snapshots.save(connection, snapshot._replace(unfinished=snapshot.unfinished + count))


def _find(connection: Connection, system: System, name: str, snapshot_id: str) -> Snapshot:
    entity = entities.find(connection, system.name, name)
    for snapshot in snapshots.of_entity(connection, entity.id) if entity else ():
        if snapshot.id == snapshot_id and snapshot.expires_at > now(connection):
            return snapshot
    detail = f"{name} has no open snapshot {quoted(snapshot_id)}. It may be closed or have expired. {_NOT_REMOVED}"
    raise IngestRefused("unknown_snapshot", detail)


def _lifetime(system: System) -> float:
    return system.limits.snapshot_hours * 3600


def _check_parts(snapshot: Snapshot, expect: int | None) -> None:
    if snapshot.unfinished > 0 and expect is None:
        raise _incomplete(
            f"{snapshot.unfinished:,} of the snapshot's parts were refused, cut off or are still arriving. "
            "Send them again, and close with expect set to the number of all rows."
        )


def _check_count(rows: int, expect: int | None) -> None:
    if expect not in (None, rows):
        raise _incomplete(f"There are {rows:,} rows, and expect says {expect:,}.")


def _check_not_empty(entity: str, records: int, expect: int | None) -> None:
    if not records and expect != 0:
        remedy = "Check that the file is the export. If the source has none, send it alone, with expect 0."
        raise _incomplete(f"The snapshot has no {entity}, and would delete all. {remedy}")


def _incomplete(detail: str) -> IngestRefused:
    return IngestRefused("incomplete_snapshot", f"{detail} {_NOT_REMOVED}")
