"""Records that were accepted and are not delivered yet."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Literal, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, select, update

from app.records.admission import MIB, Admitted
from app.records.batches import batches
from app.records.jsonio import Record, decode, encode, to_text
from app.records.problems import Problem
from app.store import bulk, entities
from app.store.entities import Entity
from app.store.tables import buffer, guid_map, slot

State = Literal["pending", "waiting", "failed"]
STATES: tuple[State, ...] = ("pending", "waiting", "failed")

PAGE_BYTES = 4 * MIB
_STRETCH = 5000

_REPLACED = ("state", "version", "is_delete", "size", "digest", "problem", "record")
_WRITTEN = ("slot", "entity_id", "key", "position", "received_at", *_REPLACED)
_IN_SLOTS = bulk.Among(buffer.c.slot, "slots")
_HEADS = select(buffer.c.key, buffer.c.state, buffer.c.version, buffer.c.is_delete, buffer.c.size).where(_IN_SLOTS)


class Buffered(NamedTuple):
    key: str
    state: State
    position: int
    version: int
    is_delete: bool
    size: int
    received_at: float
    problem_text: str | None
    text: str

    @property
    def problem(self) -> Problem | None:
        return msgspec.json.decode(self.problem_text, type=Problem) if self.problem_text else None


class Verdict(NamedTuple):
    """What a run made of one version of a record. Without a state to stay in, the record leaves the buffer."""

    key: str
    version: int
    stays: State | None
    problem: Problem | None


_ROWS = select(*(buffer.c[name] for name in (*Buffered._fields[:-2], "problem", "record")))


def add(
    connection: Connection,
    entity_id: int,
    last_version: int,
    records: Sequence[Admitted],
    merge: Callable[[Record, Record], Record],
    *,
    deletes_replace: bool,
) -> None:
    """Merge `records` over whatever is buffered under their keys, as the versions after `last_version`.

    Where deletes are not performed, one must not take the place of a record that would be.
    """

    def merged(older: str, newer: Admitted) -> Admitted:
        text = older.encode() if newer.is_delete else encode(merge(decode(older), decode(newer.text)))
        return Admitted.of(newer.key, text, is_delete=False)

    newest: dict[str, Admitted] = {}
    starts_afresh = set()  # A delete cuts a key off from all that came before it.
    for record in records:
        if record.is_delete and deletes_replace:
            starts_afresh.add(record.key)
        elif record.key in newest and not newest[record.key].is_delete:
            record = merged(newest[record.key].text, record)
        newest[record.key] = record
    slots = {key: slot(entity_id, key) for key in newest}
    heads = connection.execute(_HEADS, {"slots": to_text(list(slots.values()))}).all()
    versions = dict(zip(newest, count(last_version + 1)))
    now = time.time()

    def row(one: Admitted) -> tuple[object, ...]:
        key, at = one.key, versions[one.key]
        return slots[key], entity_id, key, at, now, "pending", at, one.is_delete, one.size, one.digest, None, one.text

    to_merge = [head for head in heads if not head.is_delete and head.key not in starts_afresh]
    for group in batches(to_merge, len(to_merge), PAGE_BYTES, lambda head: head.size):
        older = fetch(connection, entity_id, [head.key for head in group])
        rows = [row(merged(one.text, newest.pop(one.key))) for one in older]
        bulk.upsert(connection, buffer, _WRITTEN, rows, replace=_REPLACED)
    bulk.upsert(connection, buffer, _WRITTEN, list(map(row, newest.values())), replace=_REPLACED if heads else ())
    changes = Counter({"pending": len(slots), "last_version": len(records)})
    changes.subtract(head.state for head in heads)
    entities.advance(connection, entity_id, changes)


def fetch(connection: Connection, entity_id: int, keys: Iterable[str]) -> list[Buffered]:
    rows = connection.execute(_ROWS.where(_IN_SLOTS), {"slots": to_text([slot(entity_id, key) for key in keys])})
    return sorted(map(Buffered._make, rows), key=lambda row: row.position)


def page(
    connection: Connection,
    entity_id: int,
    state: State,
    after: int,
    limit: int,
    horizon: int | None = None,
    run_id: str | None = None,
) -> list[Buffered]:
    """The next records in order of arrival, up to `horizon`, without those to which `run_id` gave an outcome."""
    wanted = [_in_state(entity_id, state), buffer.c.position > after]
    if run_id is not None:
        wanted.append(buffer.c.run_id.is_distinct_from(run_id))
    within = [] if horizon is None else [buffer.c.position <= horizon]
    sizes = select(buffer.c.position, buffer.c.size).where(*wanted, *within).order_by(buffer.c.position).limit(limit)
    fitting = next(batches(connection.execute(sizes).all(), limit, PAGE_BYTES, lambda row: row[1]), None)
    if fitting is None:
        return []
    rows = _ROWS.where(*wanted, buffer.c.position <= fitting[-1].position).order_by(buffer.c.position).limit(limit)
    found = list(map(Buffered._make, connection.execute(rows).all()))
    # An empty page means the end, so it must not come from records that left between the two queries.
    return found or page(connection, entity_id, state, fitting[-1].position, limit, horizon, run_id)


def listing(
    connection: Connection, entity_id: int, states: Iterable[State], after: int, limit: int
) -> tuple[list[Buffered], bool]:
    """The next records of several states in order of arrival, and whether more follow."""
    heads = select(buffer.c.position, buffer.c.key, buffer.c.size).where(buffer.c.position > after)
    heads = heads.order_by(buffer.c.position).limit(limit + 1)
    found = sorted(head for state in states for head in connection.execute(heads.where(_in_state(entity_id, state))))
    fitting = next(batches(found, limit, PAGE_BYTES, lambda head: head.size), [])
    return fetch(connection, entity_id, [head.key for head in fitting]), len(found) > len(fitting)


def conclude(connection: Connection, entity_id: int, run_id: str, verdicts: Sequence[Verdict]) -> None:
    slots = {verdict.key: slot(entity_id, verdict.key) for verdict in verdicts}
    heads = {head[0]: head for head in connection.execute(_HEADS, {"slots": to_text(list(slots.values()))}).all()}
    changes: Counter[str] = Counter()
    leaving, moved, staying = [], [], []
    for key, version, stays, problem in verdicts:
        if key not in heads:
            continue
        _, state, current_version, _, _ = heads[key]
        if current_version != version:
            moved.append(slots[key])
            continue
        changes[state] -= 1
        if stays:
            changes[stays] += 1
            staying.append({"at": slots[key], "state": stays, "problem": to_text(problem), "run_id": run_id})
        else:
            leaving.append(slots[key])
    if leaving:
        connection.execute(delete(buffer).where(_IN_SLOTS), {"slots": to_text(leaving)})
    if staying:
        connection.execute(update(buffer).where(buffer.c.slot == bindparam("at")), staying)
    if moved:  # A newer value arrived meanwhile. It goes to the back of the queue, beyond this run's horizon.
        requeue = update(buffer).where(_IN_SLOTS).values(position=buffer.c.version, received_at=time.time())
        connection.execute(requeue, {"slots": to_text(moved)})
    entities.advance(connection, entity_id, changes)


def drop_repeats(
    connection: Connection, entity_id: int, after: int, horizon: int, run_id: str, context: str
) -> tuple[int, int]:
    """Remove, from the next stretch of pending records, those that repeat their last confirmed delivery to the letter.

    Returns how many, and the position at which the stretch ended.
    """
    ahead = (_in_state(entity_id, "pending"), buffer.c.position > after)
    last = connection.scalar(
        select(buffer.c.position).where(*ahead).order_by(buffer.c.position).offset(_STRETCH).limit(1)
    )
    end = min(last or horizon, horizon)
    delivered = select(guid_map.c.source).where(guid_map.c.slot == buffer.c.slot, guid_map.c.hash.is_not(None))
    repeats = (buffer.c.run_id.is_distinct_from(run_id), delivered.scalar_subquery() == context + buffer.c.digest)
    dropped = connection.execute(delete(buffer).where(*ahead, buffer.c.position <= end, *repeats)).rowcount
    entities.advance(connection, entity_id, Counter(pending=-dropped))
    return dropped, end


def discard(connection: Connection, entity_id: int, key: str | None, state: State | None) -> int:
    discarded: Counter[str] = Counter()
    if key is not None:
        for row in fetch(connection, entity_id, [key]):
            if state in (None, row.state):
                discarded[row.state] = connection.execute(
                    delete(buffer).where(buffer.c.slot == slot(entity_id, key))
                ).rowcount
    elif state is not None:
        discarded[state] = connection.execute(delete(buffer).where(_in_state(entity_id, state))).rowcount
    entities.advance(connection, entity_id, Counter({name: -number for name, number in discarded.items()}))
    entities.set_deletes_held(connection, entity_id, False)  # What is left gets a fresh count.
    return discarded.total()


def oldest_by_state(connection: Connection, entity: Entity) -> dict[State, float]:
    """When the first record of each state arrived."""
    first = select(buffer.c.received_at).order_by(buffer.c.position).limit(1)
    found = {
        state: connection.scalar(first.where(_in_state(entity.id, state))) for state in STATES if getattr(entity, state)
    }
    return {state: received_at for state, received_at in found.items() if received_at is not None}


def count_live_deletes(connection: Connection, entity_id: int, states: Iterable[State]) -> int:
    """How many mapped rows the buffered deletes would remove."""
    is_live = select(guid_map.c.meadow_id.is_not(None) & ~guid_map.c.deleted).where(guid_map.c.slot == buffer.c.slot)
    deletes = select(func.count()).select_from(buffer).where(buffer.c.is_delete, is_live.scalar_subquery())
    return sum(connection.scalar(deletes.where(_in_state(entity_id, state))) or 0 for state in states)


def _in_state(entity_id: int, state: State) -> ColumnElement[bool]:
    return (buffer.c.entity_id == entity_id) & (buffer.c.state == state)
