"""What a closed snapshot removes, and when that is held back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from app.ingest.buffering.entity_buffer import EntityBuffer
from app.ingest.identity import entity_for
from app.ingest.own_rows import own_rows
from app.ingest.snapshots.endings import KEYS_COMPARED, EarlierEndings, decode_ending
from app.mapping.reports import MappingWarning
from app.records.codes import Code
from app.records.holds import delete_limit, doubts_among, too_many_deletes, usual_limit
from app.records.incoming import Origin
from app.records.options import AdapterOptions
from app.records.problems import Problem
from app.store import Connection
from app.store.buffer import buffer, holds
from app.store.entities import Entity
from app.store.keys import guid_map, snapshots
from app.store.keys.snapshots import Snapshot
from app.systems import System

_PAGE = 2000
_MOST_LISTED = 100_000
_KEY_DOUBTS = (Code.DOUBTFUL_KEY, Code.DOUBTFUL_ROW, Code.EMPTY_KEY, Code.REPEATED_KEY)
_MAY_BE_CUT = Problem(Code.SNAPSHOT_CUT, "The file seems cut short, and ends in this row with no line end.")
_WARNINGS = {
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
    with_record: dict[str, bool]  # Each has an undelivered record, and says whether its absence suggests a cut.
    shared: int = 0


def remove_unseen(
    connection: Connection, system: System, name: str, snapshot: Snapshot, removal: Removal, allowed: frozenset[str]
) -> None:
    entity, options = entity_for(connection, system, name), system.options_for(name)
    allowed, endings = allowed.union(options.allow), EarlierEndings(entity)
    ending = decode_ending(snapshot.ending) if snapshot.ending else None
    rows = records = shared = unseen = 0
    for page in _unseen(connection, system, name, snapshot):
        unseen, rows, shared = unseen + len(page.keys), rows + len(page.with_live_row), shared + page.shared
        records += sum(counts for key, counts in page.with_record.items() if key not in page.with_live_row)
        endings.note_lacked(page.keys, page.with_live_row)
    removal.add(name, [])
    removal.warn(name, Code.NOT_REMOVED, shared)
    holds.withdraw(connection, entity, Code.RENUMBERED)
    seems_cut = bool(endings.lacked and ending and not ending.is_new)
    found = list(_doubts(entity, options, rows, seems_cut=seems_cut))
    found += _key_doubts(connection, system, name, snapshot, rows)
    doubts = doubts_among(found, allowed)[:1]
    if seems_cut and Code.SNAPSHOT_CUT not in allowed:
        holds.add_to_unended_rows(connection, entity, _MAY_BE_CUT)
    endings.save(connection, ending, is_held=bool(doubts))
    if not (unseen and options.perform_deletes):
        removal.warn(name, Code.DELETES_OFF, unseen)
        return
    # A hold can be withdrawn, but a buffered record that has been dropped cannot be had back.
    lacks_many = records > usual_limit(max(entity.mapped, entity.buffered)) and Code.DELETES_HELD not in allowed
    plain = Origin(allowed=allowed, inferred=True, left_out=True)
    doubted, held, spared = replace(plain, warnings=tuple(doubts)), 0, 0
    for page in _unseen(connection, system, name, snapshot):
        keys = [key for key in page.keys if not ((doubts or lacks_many) and key in page.with_record)]
        origins = {key: doubted if key in page.with_live_row else plain for key in keys}
        entity_buffer = EntityBuffer(connection, system, entity_for(connection, system, name))
        entity_buffer.remove(origins, are_mapped=page.is_mapped)
        removal.add(name, keys)
        held, spared = held + len(page.with_live_row.intersection(keys)), spared + len(page.keys) - len(keys)
    if doubts and held:
        removal.held += held
        removal.warnings.append(MappingWarning.of(name, doubts[0], held))
    removal.warn(name, Code.STILL_BUFFERED, spared)


def _doubts(entity: Entity, options: AdapterOptions, rows: int, *, seems_cut: bool) -> Iterator[Problem]:
    if rows > delete_limit(entity.mapped, options.max_delete_fraction):
        yield too_many_deletes(entity.name, rows, entity.mapped, options.max_delete_fraction)
    if seems_cut:
        detail = (
            f"The snapshot lacks the last {KEYS_COMPARED} or more keys of the one before, so it seems cut short. "
            f"{rows:,} rows would be deleted. Send it whole, or give its number of rows as expect."
        )
        yield Problem(Code.SNAPSHOT_CUT, detail)


def _key_doubts(connection: Connection, system: System, name: str, snapshot: Snapshot, rows: int) -> Iterator[Problem]:
    """A row whose key is damaged seems to be gone."""
    fields = system.validator(name).fields
    for code, column in snapshots.causes_of_holds(connection, snapshot) if rows else ():
        if code in _KEY_DOUBTS and not fields.reference(column or ""):
            detail = f"{rows:,} rows would be deleted, but may be those of the records that are held for {code}."
            yield Problem(Code.DELETES_HELD, detail)


def _unseen(connection: Connection, system: System, name: str, snapshot: Snapshot) -> Iterator[_Unseen]:
    entity, after = entity_for(connection, system, name), ""
    while keys := snapshots.unseen_unmapped(connection, snapshot, after, _PAGE):
        after = keys[-1]
        yield _Unseen(keys, False, set(), _records(connection, entity, keys))
    after = ""
    while keys := snapshots.unseen_mapped(connection, snapshot, after, _PAGE):
        after = keys[-1]
        ours = own_rows(connection, system, entity, guid_map.by_keys(connection, entity.id, keys).values())
        live = {entry.key for entry in ours if entry.is_live}
        with_record = _records(connection, entity, keys)
        yield _Unseen(sorted(entry.key for entry in ours), True, live, with_record, len(keys) - len(ours))


def _records(connection: Connection, entity: Entity, keys: list[str]) -> dict[str, bool]:
    """A held record is no loss. One that waits or has failed may be a bad night's, and so is no sign of a cut."""
    standings = buffer.standings(connection, entity.id, buffer.with_records(connection, entity.id, keys))
    return {
        key: state == "pending" or not entity.mapped
        for key, (state, problem) in standings.items()
        if not (problem and problem.holds)
    }
