"""Records that were accepted and are not delivered yet."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, bindparam, delete, func, select, update

from app.records.batches import PAGE_BYTES, batches
from app.records.fields import MERGE_FIELD, plain_name
from app.records.holds import doubts_among
from app.records.identity.keys import naming
from app.records.identity.rounded_keys import MARK
from app.records.incoming import MergedRecord, Origin, Poster, ValidatedRecord
from app.records.jsonio import Record, decode, decoder, encode, to_text
from app.records.problems import Problem, storable
from app.store import entities
from app.store.engine import bulk
from app.store.engine.clock import now
from app.store.entities import Entity
from app.store.keys import versions
from app.store.tables import BufferState, buffer, guid_map, parent_slot, slot

STATES: tuple[BufferState, ...] = ("pending", "waiting", "failed")

Condition = ColumnElement[bool]
MOST_AT_ONCE = 1000
_STRETCH = 5000
_LAST_POSITION = 2**63 - 1
_decode_origin, _decode_problem = decoder(Origin), decoder(Problem)

CONTENT = ("key", "is_delete", "size", "digest", "origin", "record")
_NEW = ("slot", "position", "sequence", *CONTENT)
_CLEARED = ("held", "problem", "problem_code", "problem_field", "awaits", "first_run_id")
_REPLACED = ("state", "sequence", "request_id", "small_sequence", *CONTENT, "inherited", *_CLEARED)
_IN_SLOTS = bulk.Among(buffer.c.slot, "slots")
# Adding 0 keeps the planner from walking the index of positions.
_TAKEN = (_IN_SLOTS, buffer.c.position + 0 <= bindparam("high_water_mark"))
_MARK_SENT = update(buffer).where(*_TAKEN).values(sent=True)


class Head(NamedTuple):
    """A buffered record without its content."""

    key: str
    state: BufferState
    sequence: int
    size: int
    small_sequence: int | None


class Buffered(NamedTuple):
    key: str
    state: BufferState
    position: int
    sequence: int
    is_delete: bool
    held: bool
    sent: bool
    inherited: int
    size: int
    received_at: float
    run_id: str | None
    request_id: str | None
    origin_text: str | None
    problem_text: str | None
    text: str

    @property
    def origin(self) -> Origin | None:
        return _decode_origin(self.origin_text) if self.origin_text else None

    @property
    def is_merge(self) -> bool:
        return self.origin_text is not None and '"merged_into":' in self.origin_text

    @property
    def problem(self) -> Problem | None:
        return _decode_problem(self.problem_text) if self.problem_text else None


class Conclusion(NamedTuple):
    """What a run made of the record with this `sequence`. Without a state to stay in, it leaves the buffer."""

    key: str
    sequence: int
    stays: BufferState | None
    problem: Problem | None
    origin: Origin | None = None


@dataclass(frozen=True)
class Selection:
    """The records that pass every filter which is given. Beside a `code`, an empty `field` means none."""

    state: BufferState | None = None
    code: str | None = None
    field: str | None = None
    keys: Sequence[str] | None = None
    is_delete: bool | None = None
    up_to: int | None = None  # No record that was posted after this sequence passes.


@dataclass(frozen=True)
class Discarded:
    """Counts of records that have left the buffer. `discarded` were never sent; `in_flight` were, and may land."""

    discarded: int
    in_flight: int


_HEADS = select(*(buffer.c[name] for name in Head._fields)).where(_IN_SLOTS)
_ROWS = select(*(buffer.c[name] for name in (*Buffered._fields[:-3], "origin", "problem", "record")))
_FETCH = _ROWS.where(_IN_SLOTS)
_OF_STATE = (buffer.c.entity_id == bindparam("entity_id"), buffer.c.state == bindparam("state"))
_QUEUE = _ROWS.where(*_OF_STATE).order_by(buffer.c.position)
_FIRST_ARRIVAL = _QUEUE.with_only_columns(buffer.c.received_at).limit(1)
_PAGE_ROWS = (
    _QUEUE.where(buffer.c.position > bindparam("after"), buffer.c.position <= bindparam("last"))
    .where(buffer.c.run_id.is_distinct_from(bindparam("run_id")))
    .limit(bindparam("most"))
)
_PAGE_SIZES = _PAGE_ROWS.with_only_columns(buffer.c.position, buffer.c.size)


def heads(connection: Connection, entity_id: int, keys: Iterable[str]) -> dict[str, Head]:
    return {row[0]: Head._make(row) for row in connection.execute(_HEADS, bulk.slots(entity_id, keys)).all()}


def standings(
    connection: Connection, entity_id: int, keys: Iterable[str]
) -> dict[str, tuple[BufferState, Problem | None]]:
    wanted = select(buffer.c.key, buffer.c.state, buffer.c.problem).where(_IN_SLOTS)
    rows = connection.execute(wanted, bulk.slots(entity_id, keys))
    return {key: (state, problem and _decode_problem(problem)) for key, state, problem in rows}


def with_records(connection: Connection, entity_id: int, keys: Iterable[str]) -> set[str]:
    """Return the keys for which something other than a delete is buffered."""
    wanted = select(buffer.c.key).where(_IN_SLOTS, ~buffer.c.is_delete)
    return set(connection.scalars(wanted, bulk.slots(entity_id, keys)))


def in_pages(found: Sequence[Head]) -> Iterator[list[str]]:
    """Split the keys so that the records of each part fit in memory together."""
    return ([head.key for head in part] for part in batches(found, len(found), PAGE_BYTES, lambda head: head.size))


def insert(
    connection: Connection, entity_id: int, first_sequence: int, records: Sequence[ValidatedRecord], poster: Poster
) -> None:
    """None of the keys may be buffered already. The caller keeps the entity's counts in step."""
    rows = [(slot(entity_id, it.key), at, at, *content_of(it)) for at, it in enumerate(records, first_sequence)]
    _store(connection, entity_id, _NEW, rows, poster, ())


def replace(
    connection: Connection, entity_id: int, first_sequence: int, merges: Sequence[MergedRecord], poster: Poster
) -> None:
    """A key that is buffered keeps its position, and is pending again. The caller keeps the counts in step."""
    rows = [
        (slot(entity_id, merge.record.key), at, at, *content_of(merge.record), merge.inherited)
        for at, merge in enumerate(merges, first_sequence)
    ]
    _store(connection, entity_id, (*_NEW, "inherited"), rows, poster, _REPLACED)


def _store(
    connection: Connection, entity_id: int, names: bulk.Names, rows: list[Any], poster: Poster, replaced: bulk.Names
) -> None:
    shared: Record = {"entity_id": entity_id, "received_at": now(connection), "state": "pending", "held": False}
    if poster.is_small or poster.by_key:
        key, sequence = names.index("key"), names.index("sequence")
        names = (*names, "request_id", "small_sequence")
        rows = [(*row, poster.request_of(row[key]), row[sequence] if poster.is_small else None) for row in rows]
    else:
        shared |= {"request_id": poster.request_id}
    bulk.upsert(connection, buffer, names, rows, replace=replaced, shared=shared)


def content_of(record: ValidatedRecord) -> tuple[object, ...]:
    """The values are in the order of `CONTENT`."""
    origin = record.origin
    # Without its digest, a repeat goes through the stages, which report its warnings and read it as its origin says.
    digest = "" if origin and (origin.strict or origin.warnings or origin.habits) else record.digest
    return record.key, record.is_delete, record.size, digest, origin and to_text(origin), record.text


def rename(connection: Connection, entity_id: int, old_key: str, new_key: str, guid_hash: str | None) -> None:
    this = update(buffer).where(buffer.c.slot == slot(entity_id, old_key))
    connection.execute(this.values(slot=slot(entity_id, new_key), key=new_key, guid_hash=guid_hash))


def has_key_starting(connection: Connection, entity_id: int, start: str) -> bool:
    first = slot(entity_id, start)
    within = select(buffer.c.slot).where(buffer.c.slot >= first, buffer.c.slot < f"{first}\U0010ffff")
    return connection.scalar(within.limit(1)) is not None


def fetch(connection: Connection, entity_id: int, keys: Iterable[str], *conditions: Condition) -> list[Buffered]:
    rows = connection.execute(_FETCH.where(*conditions) if conditions else _FETCH, bulk.slots(entity_id, keys))
    return sorted(map(Buffered._make, rows), key=lambda row: row.position)


def page(
    connection: Connection,
    entity_id: int,
    state: BufferState,
    after: int,
    limit: int,
    high_water_mark: int | None = None,
    run_id: str | None = None,
    conditions: Sequence[ColumnElement[bool]] = (),
) -> list[Buffered]:
    """Read the next records in order of arrival, up to `high_water_mark`. Skip those that `run_id` has dealt with."""
    sizes, rows = (query.where(*conditions) if conditions else query for query in (_PAGE_SIZES, _PAGE_ROWS))
    last = _LAST_POSITION if high_water_mark is None else high_water_mark
    wanted = {
        "entity_id": entity_id,
        "state": state,
        "after": after,
        "last": last,
        "run_id": run_id or "",
        "most": limit,
    }
    fitting = bulk.fitting(connection.execute(sizes, wanted).all(), limit)
    if not fitting:
        return []
    found = list(map(Buffered._make, connection.execute(rows, wanted | {"last": fitting[-1].position}).all()))
    # An empty page means the end, so it must not come from records that left between the two queries.
    return found or page(connection, entity_id, state, fitting[-1].position, limit, high_water_mark, run_id, conditions)


def listing(
    connection: Connection, entity_id: int, selection: Selection, after: int, limit: int
) -> tuple[list[Buffered], bool]:
    """Return the next records in order of arrival, and whether more follow."""
    following = select(buffer.c.position, buffer.c.key, buffer.c.size).where(buffer.c.position > after)
    following = following.order_by(buffer.c.position).limit(limit + 1)
    found = sorted(row for _, part in parts(entity_id, selection) for row in connection.execute(following.where(part)))
    fitting = bulk.fitting(found, limit)
    return fetch(connection, entity_id, [row.key for row in fitting]), len(found) > len(fitting)


def remove(connection: Connection, which: ColumnElement[bool]) -> int:
    """The caller keeps the entity's counts in step."""
    return connection.execute(delete(buffer).where(which)).rowcount


def strip(connection: Connection, entity: Entity, key: str, match_fields: Sequence[str], detail: str) -> None:
    """If a delete or merge is buffered for the key, it keeps only what finds its row, and its problem gets `detail`."""
    needed = set(map(plain_name, (f"_GUID{entity.name}", *match_fields)))
    for row in (row for row in fetch(connection, entity.id, [key]) if row.is_delete or row.is_merge):
        fields = decode(row.text).items()
        found_by = {name: value for name, value in fields if plain_name(name) in needed or name.startswith(MARK)}
        old = row.origin or Origin()
        effect = {"Deleted": True} if row.is_delete else {MERGE_FIELD: old.merged_into}
        record = naming(entity.name, key, entity.key_fields) | (found_by if row.is_delete else {}) | effect
        doubts = tuple(Problem(doubt.code, detail) for doubt in doubts_among(old.warnings, ()))
        origin = Origin(warnings=doubts, allowed=old.allowed, inferred=old.inferred, merged_into=old.merged_into)
        bare = ValidatedRecord.of(key, encode(record), row.is_delete, origin if row.origin else None)
        problem = row.problem and to_text(dataclasses.replace(row.problem, detail=detail, place=None))
        values = dict(zip(CONTENT, content_of(bare), strict=True), problem=problem, inherited=0)
        connection.execute(update(buffer).where(buffer.c.slot == slot(entity.id, key)).values(values))


def parts(entity_id: int, selection: Selection) -> Iterator[tuple[BufferState, ColumnElement[bool]]]:
    """Split a selection into one condition for each state, which is how the index and the counters are laid out."""
    for state in (selection.state,) if selection.state else STATES:
        part = _in_state(entity_id, state)
        if selection.keys is not None:  # Without the entity's ID, the planner can only go by the slots.
            part = buffer.c.slot.in_([slot(entity_id, key) for key in selection.keys]) & (buffer.c.state == state)
        yield state, and_(part, *of_cause(selection))


def of_cause(selection: Selection) -> list[ColumnElement[bool]]:
    field = buffer.c.problem_field if selection.code is None else func.coalesce(buffer.c.problem_field, "")
    given = (
        (buffer.c.problem_code, selection.code),
        (field, selection.field),
        (buffer.c.is_delete, selection.is_delete),
    )
    bound = [] if selection.up_to is None else [buffer.c.sequence <= selection.up_to]
    return [*(column == value for column, value in given if value is not None), *bound]


def cause_of(problem: Problem | None) -> dict[str, object]:
    """Give the columns that say why a record stays. A doubt that is no error holds it."""
    return {
        "problem": problem and to_text(problem),
        "problem_code": problem and problem.code,
        "problem_field": problem and problem.field and storable(problem.field),
        "held": problem is not None and problem.holds,
    }


def mark_sent(connection: Connection, entity_id: int, keys: set[str], high_water_mark: int) -> set[str]:
    """Return the keys that are still there. One that was discarded and posted again lies beyond `high_water_mark`."""
    parameters = {**bulk.slots(entity_id, keys), "high_water_mark": high_water_mark}
    if connection.execute(_MARK_SENT, parameters).rowcount == len(keys):  # Each row read back would wait for the GIL.
        return keys
    return set(connection.scalars(select(buffer.c.key).where(*_TAKEN), parameters))


def mark_unsent(connection: Connection, entity_id: int, keys: Iterable[str]) -> None:
    connection.execute(update(buffer).where(_IN_SLOTS).values(sent=False), bulk.slots(entity_id, keys))


def count_in_flight(connection: Connection, entity_id: int) -> int:
    """Count the records whose request has left for Meadow, and has no known outcome."""
    is_sent = select(buffer.c.sent).where(buffer.c.slot == guid_map.c.slot).scalar_subquery()
    return connection.execute(select(func.count()).where(guid_map.c.in_flight == entity_id, is_sent)).scalar_one()


def conclude(connection: Connection, entity_id: int, run_id: str, conclusions: Sequence[Conclusion]) -> None:
    current = heads(connection, entity_id, (conclusion.key for conclusion in conclusions))
    changes: Counter[str] = Counter()
    leaving, moved, staying = [], [], []
    for key, sequence, stays, problem, origin in conclusions:
        if key not in current:
            continue
        if current[key].sequence != sequence:
            moved.append(key)
            continue
        changes[current[key].state] -= 1
        if stays and problem:
            changes[stays] += 1
            awaits = parent_slot(problem.parent) if problem.parent and stays == "waiting" else None
            standing = {"state": stays, "awaits": awaits, "origin": origin and to_text(origin), **cause_of(problem)}
            staying.append({"at": slot(entity_id, key), **standing})
        else:
            leaving.append(key)
    if leaving:
        connection.execute(delete(buffer).where(_IN_SLOTS), bulk.slots(entity_id, leaving))
    if staying:
        this = update(buffer).where(buffer.c.slot == bindparam("at"))
        this = this.values(first_run_id=func.coalesce(buffer.c.first_run_id, run_id))
        connection.execute(this, [values | {"run_id": run_id, "sent": False} for values in staying])
    if moved:  # A newer value arrived meanwhile. It goes to the back of the queue, beyond what this run takes.
        requeue = update(buffer).values(position=buffer.c.sequence, received_at=now(connection), sent=False)
        connection.execute(requeue.where(_IN_SLOTS), bulk.slots(entity_id, moved))
        versions.confirm(connection, entity_id, moved)
    entities.advance(connection, entity_id, changes)


def drop_repeats(
    connection: Connection, entity: Entity, after: int, high_water_mark: int, run_id: str, context: str
) -> tuple[int, int]:
    """Remove, from the next stretch of pending records, those that repeat their last confirmed delivery to the letter.

    Returns how many, and the position at which the stretch ended.
    """
    ahead = (_in_state(entity.id, "pending"), buffer.c.position > after)
    positions = select(buffer.c.position).where(*ahead).order_by(buffer.c.position)
    last = connection.scalar(positions.offset(_STRETCH).limit(1))
    end = min(last or high_water_mark, high_water_mark)
    delivered = select(guid_map.c.repeat_digest).where(guid_map.c.slot == buffer.c.slot, guid_map.c.hash.is_not(None))
    repeats = [buffer.c.run_id.is_distinct_from(run_id), delivered.scalar_subquery() == context + buffer.c.digest]
    if entity.has_versions:  # The stages must note a new version, so that a revert can take it back.
        repeats.append(~versions.have_moved(buffer.c.slot))
    dropped = connection.execute(delete(buffer).where(*ahead, buffer.c.position <= end, *repeats)).rowcount
    entities.advance(connection, entity.id, Counter(pending=-dropped))
    return dropped, end


def oldest_by_state(connection: Connection, entity: Entity) -> dict[BufferState, float]:
    """Return the time at which the first record of each state arrived."""
    in_use = (state for state in STATES if getattr(entity, state))
    found = {state: connection.scalar(_FIRST_ARRIVAL, {"entity_id": entity.id, "state": state}) for state in in_use}
    return {state: received_at for state, received_at in found.items() if received_at is not None}


def oldest_untried(connection: Connection, entity_id: int) -> float | None:
    """Return the arrival time of the first pending record that no run has left in the buffer before."""
    untried = select(buffer.c.received_at).where(_in_state(entity_id, "pending"), buffer.c.run_id.is_(None))
    received_at: float | None = connection.scalar(untried.order_by(buffer.c.position).limit(1))
    return received_at


def has_pending_retries(connection: Connection, entity_id: int) -> bool:
    """A failed or waiting record that is pending again keeps its position, so only the front is searched."""
    front = select(buffer.c.run_id).where(_in_state(entity_id, "pending")).order_by(buffer.c.position).limit(100)
    return any(connection.scalars(front))


def _in_state(entity_id: int, state: BufferState) -> ColumnElement[bool]:
    return (buffer.c.entity_id == entity_id) & (buffer.c.state == state)
