"""A write's history holds the key's versions from before it, and a revert puts them back."""

from collections.abc import Mapping, Sequence

from app.delivery.model.values import Taken
from app.records.fields import plain_name
from app.records.jsonio import digest
from app.records.kept import Kept
from app.store import Connection
from app.store.buffer import buffer
from app.store.entities import Entity
from app.store.keys import versions
from app.store.keys.versions import NONE_KNOWN, Stored


def around_writes(connection: Connection, entity: Entity, written: Sequence[Taken]) -> dict[str, tuple[str, str]]:
    """Work out each key's `Undo.versions`. For the writes of a revert, also take the versions back."""
    if not entity.has_versions:
        return {}
    stored = versions.by_keys(connection, entity.id, (taken.key for taken in written))
    buffered = buffer.heads(connection, entity.id, (taken.key for taken in written if taken.undo))
    around, put_back = {}, {}
    for taken in written:
        after, previous = stored.get(taken.key, Stored())
        before = previous if taken.is_buffered else after
        if taken.undo and taken.key not in buffered and (after := _reverted(taken, before)) != before:
            put_back[taken.key] = Stored(after, after)
        around[taken.key] = (before, digest(after.encode()))
    versions.save(connection, entity.id, put_back, {})
    were = (versions.decode_state(stored[key].state) for key in put_back if key in stored)
    versions.take_back_lists(connection, {name for state in were for name in state.lists.values()})
    return around


def rejoin_lists(connection: Connection, entity: Entity, reverted: Mapping[str, Kept | None]) -> None:
    """A row that a revert has put back is among its parent's children again, which that parent's next list must see."""
    joined = [
        (versions.list_name(entity.id, plain_name(column), parent), key)
        for key, record in reverted.items()
        for column, parent in (record.links.items() if record else ())
        if plain_name(column) in entity.list_columns
    ]
    versions.set_members(connection, entity.id, joined)


def _reverted(taken: Taken, state: str) -> str:
    """Versions that have moved on since the reverted writes stay, since they also stand for later ones."""
    newest, oldest = taken.undo[0], taken.undo[-1]
    if newest and not (newest.versions and newest.versions[1] == digest(state.encode())):
        return state
    return oldest.versions[0] if oldest and oldest.versions else NONE_KNOWN
