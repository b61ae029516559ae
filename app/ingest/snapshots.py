"""A snapshot is all that the source has of an entity. When it closes, the system's other keys become deletes."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from app.ingest import buffering
from app.ingest.identity import entity_for
from app.ingest.refusals import IngestRefused
from app.mapping import MappingWarning
from app.records.collation import collation_key
from app.records.keys import addressed_guid
from app.records.problems import quoted
from app.store import Connection, buffer, entities, guid_map, snapshots
from app.store.buffer import Selection
from app.store.clock import now
from app.store.entities import Entity
from app.store.guid_map import Entry
from app.store.snapshots import Snapshot
from app.systems import System

_PAGE = 2000
_MOST_LISTED = 100_000
_NEVER_HELD, _USUAL_SHARE = 10, 0.2
_NOT_REMOVED = "Nothing was stored or removed."


@dataclass
class Removal:
    """The keys that a request's snapshots and lists of children left out. `keys` has the first ones, by entity."""

    count: int = 0
    held: int = 0
    keys: dict[str, list[str]] = field(default_factory=dict)
    warnings: list[MappingWarning] = field(default_factory=list)

    def add(self, entity: str, keys: Sequence[str]) -> None:
        self.keys.setdefault(entity, []).extend(keys[: max(0, _MOST_LISTED - self.count)])
        self.count += len(keys)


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
    allow_deletes: bool = False

    def begin(self, connection: Connection, system: System, records: Counter[str]) -> dict[str, Snapshot]:
        """Call it before the records are buffered. `records` counts them by entity."""
        names = sorted(records if self.entities is None else self.entities)
        if self.id is None:
            self.check(names, records)
            return {name: start(connection, system, name) for name in names}
        if len(names) != 1:
            raise IngestRefused("incomplete_snapshot", f"A part holds the records of one entity. {_NOT_REMOVED}")
        (name,) = names
        snapshot = _find(connection, system, name, self.id)
        if self.closes:
            _check_parts(snapshot, self.expect)
            _check_count(snapshot.row_count, self.expect)
            _check_not_empty(name, snapshot.record_count, self.expect)
        else:
            _check_count(self.rows(), self.expect)
            counts = (snapshot.row_count + self.rows(), snapshot.record_count + records[name], snapshot.unfinished - 1)
            snapshots.save(
                connection, Snapshot(snapshot.id, snapshot.entity_id, *counts, now(connection) + _lifetime(system))
            )
        return {name: snapshot}

    def count_as_repeat(self, connection: Connection, system: System) -> None:
        """For a part that was stored before, under the same idempotency key."""
        if self.id and not self.closes:
            announce_part(connection, system, self.id, -1)

    def check(self, names: Sequence[str], records: Counter[str]) -> None:
        _check_count(self.rows(), self.expect)
        if not names:
            raise IngestRefused(
                "incomplete_snapshot", f"The snapshot has no records, and names no entity. {_NOT_REMOVED}"
            )
        for name in names:
            _check_not_empty(name, records[name], self.expect)

    def close(self, connection: Connection, system: System, opened: Mapping[str, Snapshot], removal: Removal) -> None:
        for name, snapshot in opened.items():
            entity = entity_for(connection, system, name)
            doomed = _remove_unseen(connection, system, name, snapshot, removal)
            is_held = not self.allow_deletes and _is_too_many(system, entity, doomed)
            buffer.hold_only_if(connection, entity.id, entity.last_sequence, is_held)
            snapshots.remove(connection, snapshot)
            if is_held:
                removal.held += doomed
                detail = (
                    f"The snapshot lacks {doomed:,} of the {entity.mapped:,} mapped rows, so their deletes are held. "
                    "If it was cut short, send it whole. If they are meant, start a run with allow_deletes."
                )
                removal.warnings.append(MappingWarning(name, "deletes_held", None, detail, doomed))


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
        detail = (
            f"{snapshot.unfinished:,} of the snapshot's parts were refused, cut off or are still arriving. "
            "Send them again, and close with expect set to the number of all rows."
        )
        raise IngestRefused("incomplete_snapshot", f"{detail} {_NOT_REMOVED}")


def _check_count(rows: int, expect: int | None) -> None:
    if expect not in (None, rows):
        raise IngestRefused(
            "incomplete_snapshot", f"There are {rows:,} rows, and expect says {expect:,}. {_NOT_REMOVED}"
        )


def _check_not_empty(entity: str, records: int, expect: int | None) -> None:
    if not records and expect != 0:
        detail = f"The snapshot has no {entity}, and would delete every one. If the source has none, set expect to 0."
        raise IngestRefused("incomplete_snapshot", f"{detail} {_NOT_REMOVED}")


def _is_too_many(system: System, entity: Entity, deletes: int) -> bool:
    options = system.options_for(entity.name)
    if not options.perform_deletes:
        return False
    if options.max_delete_fraction is not None:
        return deletes > round(options.max_delete_fraction * entity.mapped, 6)
    return deletes > max(_NEVER_HELD, _USUAL_SHARE * entity.mapped)


def _remove_unseen(connection: Connection, system: System, name: str, snapshot: Snapshot, removal: Removal) -> int:
    """Returns how many live rows that would delete."""
    doomed = spared = 0
    removal.add(name, [])
    # A delete of a key with no row would look for a row to match, so its record just leaves the buffer.
    for keys in (
        _pages(connection, snapshots.unseen_unmapped, snapshot) if system.options_for(name).perform_deletes else ()
    ):
        buffer.discard(connection, snapshot.entity_id, Selection(keys=keys))
        removal.add(name, keys)
    for keys in _pages(connection, snapshots.unseen_mapped, snapshot):
        entity = entity_for(connection, system, name)
        ours = _own_rows(connection, system, entity, guid_map.by_keys(connection, entity.id, keys).values())
        buffering.remove(connection, system, entity, [entry.key for entry in ours])
        removal.add(name, [entry.key for entry in ours])
        doomed, spared = doomed + sum(entry.is_live for entry in ours), spared + len(keys) - len(ours)
    if spared:
        detail = (
            f"The snapshot lacks {spared:,} keys whose rows this system only shares, so they stay. "
            'To delete such a row, post its key with "Deleted": true. To be told no more, forget the key.'
        )
        removal.warnings.append(MappingWarning(name, "not_removed", None, detail, spared))
    return doomed


def _pages(
    connection: Connection, read: Callable[[Connection, Snapshot, str, int], list[str]], snapshot: Snapshot
) -> Iterator[list[str]]:
    after = ""
    while keys := read(connection, snapshot, after, _PAGE):
        after = keys[-1]
        yield keys


def _own_rows(connection: Connection, system: System, entity: Entity, entries: Collection[Entry]) -> list[Entry]:
    """A row is not ours if another system made it or lent it to us, or if we only ever add to rows that exist."""
    borrowed = [entry for entry in entries if entry.matched_by or addressed_guid(entry.key) is not None]
    owners = guid_map.owners(connection, entity.name, (entry.guid for entry in borrowed)) if borrowed else {}
    only_adds = system.options_for(entity.name).on_no_match != "create"
    others = {
        entry.key
        for entry in borrowed
        if only_adds
        or entry.is_matched_by_system
        or any(
            one.guid == entry.guid and one.entity_id != entity.id for one in owners.get(collation_key(entry.guid), ())
        )
    }
    return sorted(entry for entry in entries if entry.key not in others)
