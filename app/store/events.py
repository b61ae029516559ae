"""The archive of events. A rejected one stays until it is replayed or discarded, and any other for `EventDays`."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, Literal, NamedTuple

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, StringConstraints
from sqlalchemy import ColumnElement, Connection, and_, bindparam, delete, func, insert, select, update

from app.records.batches import counted_batches
from app.records.jsonio import to_text
from app.store.engine import bulk
from app.store.engine.clock import now
from app.store.tables import EventState, event_headers, event_keys, events, slot

_Text = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]


class EventFilter(BaseModel):
    """The events that pass every filter which is given."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    state: Literal[EventState, "all"] | None = Field(
        default=None, description="Default: rejected; with id or key, all."
    )
    id: list[Annotated[int, Field(ge=0, lt=2**63)]] = Field(default=[], max_length=200, description="Repeatable.")
    key: list[_Text] = Field(default=[], max_length=200, description="Those that gave this key. Repeatable.")
    since: AwareDatetime | None = Field(default=None, description="Received at this time or later.")
    until: AwareDatetime | None = Field(default=None, description="Received before this time.")
    up_to: int | None = Field(default=None, ge=0, lt=2**63, description="Those with this ID or a lower one.")
    text: _Text | None = Field(default=None, description="Those whose JSON holds this text.")


ALL, REJECTED = EventFilter(state="all"), EventFilter(state="rejected")


class KeptEvent(NamedTuple):
    """`problems`, `headers` and `event` are JSON."""

    id: int
    received_at: float
    confined: bool
    state: EventState
    request_id: str | None
    problems: str
    headers: str
    event: str


class EventKey(NamedTuple):
    event_id: int
    entity: str
    key: str
    sequence: int | None


_HEADERS = select(event_headers.c.headers).where(event_headers.c.id == events.c.headers_id).scalar_subquery()
_WHOLE = select(*(_HEADERS if name == "headers" else events.c[name] for name in KeptEvent._fields))
_KEYS = select(*(event_keys.c[name] for name in EventKey._fields)).order_by(event_keys.c.event_id)
_ADD_HEADERS = insert(event_headers).returning(event_headers.c.id)
_ADD = insert(events).returning(events.c.id, sort_by_parameter_order=True)
_ONE = select(events.c.id).where(events.c.id == bindparam("event_id"))
_IDS = select(events.c.id).where(events.c.system == bindparam("system")).limit(1)
_FIRST_ID, _LAST_ID = _IDS.order_by(events.c.id), _IDS.order_by(events.c.id.desc())
_REMOVE_UNUSED_HEADERS = delete(event_headers).where(
    event_headers.c.id == bindparam("unused"),
    ~select(events.c.id).where(events.c.headers_id == bindparam("unused")).exists(),
)
_REMOVED_AT_ONCE = 1000


def add(
    connection: Connection,
    system: str,
    headers: str,
    given: Sequence[tuple[str, EventState, str]],
    *,
    confined: bool,
    request_id: str | None,
) -> list[int]:
    """`given` has each event with its state and its problems. Returns their IDs."""
    at, headers_id = now(connection), connection.scalar(_ADD_HEADERS, {"headers": headers})
    shared = {
        "system": system,
        "received_at": at,
        "confined": confined,
        "headers_id": headers_id,
        "request_id": request_id,
    }
    rows = [
        shared | _standing(state, problems, at) | {"event": event, "size": len(event) + len(headers)}
        for event, state, problems in given
    ]
    return list(connection.scalars(_ADD, rows))


def add_keys(connection: Connection, system: str, keys: Iterable[EventKey]) -> None:
    rows = {(slot(system, it.key), it.event_id, it.entity): it for it in keys}
    names = ("slot", *EventKey._fields)
    bulk.upsert(connection, event_keys, names, [(at, *it) for (at, _, _), it in rows.items()], replace=("sequence",))


def set_state(connection: Connection, event_id: int, state: EventState, problems: str) -> None:
    standing = _standing(state, problems, now(connection))
    connection.execute(update(events).where(events.c.id == event_id).values(standing))


def set_headers(connection: Connection, event_id: int, headers: str) -> None:
    its = select(events.c.headers_id).where(events.c.id == event_id).scalar_subquery()
    connection.execute(update(event_headers).where(event_headers.c.id == its).values(headers=headers))


def exists(connection: Connection, event_id: int) -> bool:
    return connection.scalar(_ONE, {"event_id": event_id}) is not None


def first_id(connection: Connection, system: str) -> int | None:
    return next(iter(connection.scalars(_FIRST_ID, {"system": system}).all()), None)


def last_id(connection: Connection, system: str) -> int | None:
    return next(iter(connection.scalars(_LAST_ID, {"system": system}).all()), None)


def count(connection: Connection, system: str, chosen: EventFilter = REJECTED) -> int:
    return connection.execute(select(func.count()).where(_chosen(system, chosen))).scalar_one()


def rejected_by_system(connection: Connection) -> dict[str, int]:
    counted = select(events.c.system, func.count()).where(events.c.settled_at.is_(None))
    return dict(connection.execute(counted.group_by(events.c.system)).all())


def page(
    connection: Connection, system: str, chosen: EventFilter, after: int, limit: int, *, newest_first: bool = False
) -> tuple[list[KeptEvent], bool]:
    """Return the events that follow the ID `after` in that order, and whether more follow."""
    order = events.c.id.desc() if newest_first else events.c.id.asc()
    follows = events.c.id < after if newest_first and after else events.c.id > after
    sizes = select(events.c.id, events.c.size).where(_chosen(system, chosen), follows)
    found = connection.execute(sizes.order_by(order).limit(limit + 1)).all()
    fitting = [row.id for row in bulk.fitting(found, limit)]
    whole = connection.execute(_WHOLE.where(events.c.id.in_(fitting)).order_by(order))
    return list(map(KeptEvent._make, whole)), len(found) > len(fitting)


def keys_of(connection: Connection, ids: Collection[int]) -> dict[int, list[EventKey]]:
    found = defaultdict[int, list[EventKey]](list)
    for row in connection.execute(_KEYS.where(event_keys.c.event_id.in_(ids))):
        found[row.event_id].append(EventKey._make(row))
    return found


def of_keys(connection: Connection, system: str, entity: str, keys: Iterable[str]) -> list[EventKey]:
    wanted = _KEYS.where(bulk.Among(event_keys.c.slot, "slots"), event_keys.c.entity == entity)
    return list(map(EventKey._make, connection.execute(wanted, bulk.slots(system, keys))))


def discard(connection: Connection, system: str, chosen: EventFilter) -> int:
    return remove(connection, list(connection.scalars(select(events.c.id).where(_chosen(system, chosen)))))


def prune(connection: Connection, system: str, older_than: float) -> int:
    # Joining the empty text keeps the planner from walking all of the system's events.
    old = select(events.c.id).where(events.c.settled_at <= older_than, events.c.system + "" == system)
    return remove(connection, list(connection.scalars(old.order_by(events.c.settled_at).limit(_REMOVED_AT_ONCE))))


def remove(connection: Connection, ids: Sequence[int]) -> int:
    removed = 0
    for some in counted_batches(ids, _REMOVED_AT_ONCE):
        connection.execute(delete(event_keys).where(event_keys.c.event_id.in_(some)))
        if used := list(connection.scalars(delete(events).where(events.c.id.in_(some)).returning(events.c.headers_id))):
            connection.execute(_REMOVE_UNUSED_HEADERS, [{"unused": headers_id} for headers_id in set(used)])
        removed += len(used)
    return removed


def _standing(state: EventState, problems: str, at: float) -> dict[str, object]:
    return {"state": state, "problems": problems, "settled_at": None if state == "rejected" else at}


def _chosen(system: str, chosen: EventFilter) -> ColumnElement[bool]:
    state, wanted = chosen.state or ("all" if chosen.id or chosen.key else "rejected"), [events.c.system == system]
    wanted += [events.c.state == state] if state != "all" else ()
    wanted += [events.c.settled_at.is_(None)] if state == "rejected" else ()  # This picks the index.
    wanted += [events.c.id.in_(chosen.id)] if chosen.id else ()
    wanted += [events.c.id <= chosen.up_to] if chosen.up_to is not None else ()
    wanted += [events.c.received_at >= chosen.since.timestamp()] if chosen.since else ()
    wanted += [events.c.received_at < chosen.until.timestamp()] if chosen.until else ()
    wanted += [events.c.event.icontains(to_text(chosen.text)[1:-1], autoescape=True)] if chosen.text else ()
    if chosen.key:
        slots = [slot(system, key) for key in chosen.key]
        wanted.append(events.c.id.in_(select(event_keys.c.event_id).where(event_keys.c.slot.in_(slots))))
    return and_(*wanted)
