"""What became of the records of one request, for a sender that waits for its run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

from app.records.problems import ShownProblem
from app.store import Connection, entities
from app.store.buffer import buffer
from app.store.entities import Entity
from app.store.keys import aliases, guid_map, history
from app.store.keys.guid_map import Entry
from app.store.keys.key_sets import skipped

MOST_RESULTS = 1000

Outcome = Literal[
    "created", "updated", "unchanged", "deleted", "skipped", "stale", "discarded", "pending", "waiting", "failed"
]


@dataclass(frozen=True)
class RecordResult:
    """A `pending` record has not been reached yet. `guid` and `id` are those of the key's row, if it has one."""

    entity: str
    key: str
    outcome: Outcome
    guid: str | None
    id: int | None
    problem: ShownProblem | None


class Posted(NamedTuple):
    """This is how a key stood just after its post. `is_delete` is None if nothing was buffered, as for a stale post."""

    entity: str
    key: str
    is_delete: bool | None
    row_id: int | None
    delivered_at: float | None
    discards: int  # This is the count of the whole entity.


def as_posted(connection: Connection, system: str, keys: Mapping[str, Sequence[str]]) -> list[Posted]:
    """`keys` maps the name of each entity to its keys."""
    found = []
    for entity in entities.of_system(connection, system):
        if ours := list(dict.fromkeys(keys.get(entity.name, ()))):
            buffered, entries = buffer.heads(connection, entity.id, ours), guid_map.by_keys(connection, entity.id, ours)
            records = buffer.with_records(connection, entity.id, ours)
            for key in ours:
                entry, is_delete = entries.get(key, Entry(key, "")), key not in records if key in buffered else None
                found.append(Posted(entity.name, key, is_delete, entry.id, entry.delivered_at, entity.discards))
    return found


def results(connection: Connection, system: str, posted: Sequence[Posted]) -> list[RecordResult]:
    found: list[RecordResult] = []
    for name, group in groupby(posted, lambda post: post.entity):
        if entity := entities.find(connection, system, name):
            found += _results_in(connection, entity, list(group))
        else:  # The entity was removed, since it had nothing buffered and nothing remembered.
            found += (
                RecordResult(name, post.key, _unwritten(post, None, post.discards), None, None, None) for post in group
            )
    return found


def _results_in(connection: Connection, entity: Entity, posted: Sequence[Posted]) -> Iterator[RecordResult]:
    keys = [post.key for post in posted]
    # The buffer is read first, so that a record which leaves it meanwhile is found in the map.
    buffered, entries = buffer.standings(connection, entity.id, keys), guid_map.by_keys(connection, entity.id, keys)
    dropped = skipped.among(connection, entity.id, keys)
    last_writes = history.last_outcomes(connection, entity.id, keys)
    discards = (entities.find(connection, entity.system, entity.name) or entity).discards
    ends = aliases.resolve(connection, entity.system, entity.name, keys) if entity.has_aliases else {}
    remaining = guid_map.by_keys(connection, entity.id, ends.values()) if ends else {}
    for post in posted:
        entry = entries.get(post.key) or remaining.get(ends.get(post.key, ""))
        outcome, problem = _unwritten(post, entry, discards), None
        if post.is_delete is not None:
            if post.key in buffered:
                outcome, problem = buffered[post.key]
            elif post.key in dropped:
                outcome = "skipped"
            elif post.key in ends and post.key not in entries:
                outcome = "updated" if entry and entry.id == post.row_id else "unchanged"
            elif entry and entry.delivered_at != post.delivered_at:
                outcome = last_writes.get((post.key, entry.run_id)) or _written(post, entry)
        guid, row_id = (entry.guid, entry.id) if entry and entry.id else (None, None)
        yield RecordResult(entity.name, post.key, outcome, guid, row_id, problem.shown() if problem else None)


def _unwritten(posted: Posted, entry: Entry | None, discards: int) -> Outcome:
    """A discard leaves no trace of its keys. So after any, a record that left unwritten is not vouched for."""
    if posted.is_delete is None:
        return "stale"
    if posted.is_delete:
        return "discarded" if entry and entry.is_live else "unchanged"
    return "unchanged" if entry and entry.id and discards == posted.discards else "discarded"


def _written(posted: Posted, entry: Entry) -> Outcome:
    """Where no history is kept, the outcome is inferred from the entry."""
    if entry.deleted:
        return "deleted"
    return "updated" if entry.id == posted.row_id or entry.matched_by else "created"
