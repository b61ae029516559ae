"""All that a revert knows of one row before it asks Meadow: the writes of every key that holds it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from app.delivery.record.shared_rows import other_keys
from app.records.kept import Kept
from app.store import Connection
from app.store.entities import Entity
from app.store.keys import guid_map, history, kept, versions
from app.store.keys.guid_map import Entry
from app.store.keys.history import Head, PastWrite
from app.store.keys.holders import may_be_shared
from app.store.runs.claims import Claim
from app.systems import System

Writer = tuple[int, str]  # An entity's ID, and a key.


class Step(NamedTuple):
    """A write, with its key's whole kept record before and after it."""

    writer: Writer
    write: PastWrite
    before: Kept
    after: Kept


@dataclass(frozen=True)
class Trail:
    """`steps` are oldest first. They go back to the first write of any run that is or was reverted."""

    own: Writer
    guid: str
    entry: Entry | None
    steps: list[Step]
    kept: dict[Writer, Kept]
    versions: dict[str, str]  # The delivered versions of each key that the row has had.
    run_id: str
    last_id: int  # This is the run's last write to the row.
    cancelled: set[str]  # The writes of these runs will not count once the revert is done.
    affected: set[str]  # The revert changes whether the writes of these runs count.
    cancelled_after: dict[int, set[str]]  # The runs that stood cancelled after each write of an earlier revert.
    is_done: bool  # An earlier attempt of the revert has dealt with the row.

    @property
    def key(self) -> str:
        return self.own[1]

    @property
    def own_steps(self) -> list[Step]:
        return [step for step in self.steps if step.writer == self.own]


def read_trails(
    connection: Connection, system: System, entity: Entity, claim: Claim, keys: Collection[str]
) -> dict[str, Trail]:
    """Keys that the reverted run has not written are left out."""
    run_id, all_heads = claim.request.run or "", history.heads(connection, entity.id, keys)
    lasts = {key: head for key, heads in all_heads.items() for head in heads if head.run_id == run_id}
    writers = _writers(connection, system, entity, {key: head.guid for key, head in lasts.items()})
    heads, records = defaultdict[str, list[tuple[Head, Writer]]](list), defaultdict[str, dict[Writer, Kept]](dict)
    for entity_id, rows in writers.items():
        found = all_heads if entity_id == entity.id and rows.keys() == lasts.keys() else None
        found = found or history.heads(connection, entity_id, rows)
        stored = kept.by_keys(connection, entity_id, rows)
        for its_key, key in rows.items():
            of_row = (head for head in found.get(its_key, ()) if head.guid == lasts[key].guid)
            heads[key] += ((head, (entity_id, its_key)) for head in of_row)
            records[key][entity_id, its_key] = stored.get(its_key, Kept())
    windows = {key: _since_first_reverted(sorted(heads[key]), run_id) for key in lasts}
    writes = history.by_ids(connection, (head.id for window in windows.values() for head, _ in window))
    entries = guid_map.by_keys(connection, entity.id, lasts)
    named = {write.change.key for write in writes.values()}
    delivered = versions.delivered(connection, entity.id, named) if entity.has_versions else {}
    trails = {}
    for key, window in windows.items():
        earlier = [head for head, _ in window if head.run_id != claim.run_id]
        cancelled = cancelled_runs(earlier, {run_id})
        steps = _steps([(writer, writes[head.id]) for head, writer in window if head.id in writes], records[key])
        trails[key] = Trail(
            (entity.id, key),
            lasts[key].guid,
            entries.get(key),
            steps,
            records[key],
            {name: delivered[name] for step in steps if (name := step.write.change.key) in delivered},
            run_id,
            lasts[key].id,
            cancelled,
            (cancelled ^ cancelled_runs(earlier, set())) | {run_id},
            {head.id: cancelled_runs(earlier[: at + 1], ()) for at, head in enumerate(earlier) if head.reverts},
            is_done=len(earlier) < len(window) or (key in entries and entries[key].run_id == claim.run_id),
        )
    return trails


def _writers(
    connection: Connection, system: System, entity: Entity, guids: dict[str, str]
) -> dict[int, dict[str, str]]:
    """List, for each entity's ID, the keys that hold one of the rows. Each comes with our own key of that row."""
    writers, url = {entity.id: {key: key for key in guids}}, system.server_url(entity.name)
    if may_be_shared(connection, entity.name):
        own_keys = {guid: key for key, guid in guids.items()}
        for theirs, keys in other_keys(connection, entity, own_keys).items():
            if theirs.system in system.systems and system.systems[theirs.system].server_url(entity.name) == url:
                for key, entry in guid_map.by_keys(connection, theirs.id, keys).items():
                    writers.setdefault(theirs.id, {}).setdefault(key, own_keys[entry.guid])
    return writers


def _since_first_reverted(heads: list[tuple[Head, Writer]], run_id: str) -> list[tuple[Head, Writer]]:
    reverted = {run_id, *(head.reverts for head, _ in heads)}
    return heads[next(at for at, (head, _) in enumerate(heads) if head.run_id in reverted) :]


def cancelled_runs(heads: Sequence[Head], last: Iterable[str]) -> set[str]:
    """A revert cancels its run, unless a later one has cancelled the revert."""
    cancelled = set(last)
    for head in reversed(heads):
        if head.reverts and head.run_id not in cancelled:
            cancelled.add(head.reverts)
    return cancelled


def _steps(writes: Sequence[tuple[Writer, PastWrite]], records: dict[Writer, Kept]) -> list[Step]:
    steps, present = [], {writer: record.whole() for writer, record in records.items()}
    for writer, write in reversed(writes):
        after = present[writer]
        present[writer] = write.undo.applied_to(after) if write.undo else Kept()
        if write.undo is None and write.change.outcome != "created":  # Its content was erased.
            present[writer] = after
        steps.append(Step(writer, write, present[writer], after))
    return steps[::-1]
