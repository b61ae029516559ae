"""What a closed snapshot removes, and when that is held back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from app.ingest import buffering
from app.ingest.identity import entity_for
from app.ingest.own_rows import own_rows
from app.mapping.reports import MappingWarning
from app.records.codes import Code
from app.store import Connection
from app.store.buffer import buffer
from app.store.keys import guid_map, snapshots
from app.store.keys.snapshots import Snapshot
from app.systems import System

_PAGE = 2000
_MOST_LISTED = 100_000
_NEVER_HELD, _USUAL_SHARE = 10, 0.2
_WARNINGS = {
    Code.DELETES_HELD: (
        "The snapshot lacks {:,} mapped rows, which is so many that their deletes are held. If it was cut short, send "
        "it whole. If they are meant, run with allow_deletes, or push with --allow-deletes."
    ),
    Code.STILL_BUFFERED: (
        "The snapshot may be cut short, so {:,} undelivered records that it lacks stay buffered. "
        "If they are to go, send it with allow_deletes."
    ),
    Code.NOT_REMOVED: (
        "The snapshot lacks {:,} keys whose rows this system only shares, so they stay. "
        'To delete such a row, post its key with "Deleted": true. To be told no more, forget the key.'
    ),
    Code.DELETES_OFF: "The snapshot lacks {:,} keys. They stay, since PerformDeletes is false.",
}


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

    def warn(self, entity: str, code: Code, count: int) -> None:
        if count:
            self.warnings.append(MappingWarning(entity, code, None, _WARNINGS[code].format(count), count))


class _Unseen(NamedTuple):
    """A page of the keys that were not posted. `shared` counts those that are not ours to remove, and not in `keys`."""

    keys: list[str]
    is_mapped: bool
    with_live_row: set[str]
    with_record: set[str]
    shared: int = 0


def remove_unseen(
    connection: Connection, system: System, name: str, snapshot: Snapshot, removal: Removal, *, allow_deletes: bool
) -> None:
    entity, options = entity_for(connection, system, name), system.options_for(name)
    unseen = rows = shared = 0
    for page in _unseen(connection, system, name, snapshot):
        unseen, rows, shared = unseen + len(page.keys), rows + len(page.with_live_row), shared + page.shared
    removal.add(name, [])
    removal.warn(name, Code.NOT_REMOVED, shared)
    if not (unseen and options.perform_deletes):
        removal.warn(name, Code.DELETES_OFF, unseen)
        return
    share = options.max_delete_fraction
    is_held = not allow_deletes and rows > (
        _usual_limit(entity.mapped) if share is None else round(share * entity.mapped, 6)
    )
    # A hold can be withdrawn, but a buffered record that has been dropped cannot be had back.
    spares_records = is_held or (
        not allow_deletes and unseen - rows > _usual_limit(max(entity.mapped, entity.buffered))
    )
    held = spared = 0
    for page in _unseen(connection, system, name, snapshot):
        keys = [key for key in page.keys if not (spares_records and key in page.with_record)]
        buffering.remove(connection, system, entity_for(connection, system, name), keys, are_mapped=page.is_mapped)
        removal.add(name, keys)
        held, spared = held + is_held * len(page.with_live_row.intersection(keys)), spared + len(page.keys) - len(keys)
    buffer.hold_only_if(connection, entity.id, entity.last_sequence, is_held)
    removal.held += held
    removal.warn(name, Code.DELETES_HELD, held)
    removal.warn(name, Code.STILL_BUFFERED, spared)


def _usual_limit(among: int) -> float:
    return max(_NEVER_HELD, _USUAL_SHARE * among)


def _unseen(connection: Connection, system: System, name: str, snapshot: Snapshot) -> Iterator[_Unseen]:
    entity, after = entity_for(connection, system, name), ""
    while keys := snapshots.unseen_unmapped(connection, snapshot, after, _PAGE):
        after = keys[-1]
        yield _Unseen(keys, False, set(), set(keys))
    after = ""
    while keys := snapshots.unseen_mapped(connection, snapshot, after, _PAGE):
        after = keys[-1]
        ours = own_rows(connection, system, entity, guid_map.by_keys(connection, entity.id, keys).values())
        live = {entry.key for entry in ours if entry.is_live}
        with_record = buffer.with_records(connection, entity.id, keys)
        yield _Unseen(sorted(entry.key for entry in ours), True, live, with_record, len(keys) - len(ours))
