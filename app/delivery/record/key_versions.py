"""A write's history holds the key's versions from before it, and a revert puts them back."""

from collections.abc import Mapping, Sequence

from app.delivery.model.values import Result
from app.records.fields import Fields, plain_name
from app.records.jsonio import decode, to_text
from app.records.kept import Kept
from app.records.versions import KeyVersions
from app.store import Connection
from app.store.entities import Entity
from app.store.keys import versions
from app.store.keys.versions import NONE_KNOWN, Stored


def before_results(connection: Connection, entity: Entity, results: Sequence[Result]) -> dict[str, str]:
    """Give the versions from before each result that a revert may have to take back."""
    if not entity.has_versions:
        return {}
    stored = versions.by_keys(connection, entity.id, (result.key for result in results))
    delivered = versions.delivered(connection, entity.id, (done.key for done in results if not done.taken.is_buffered))
    found = {}
    for result in results:
        state, previous = stored.get(result.key, Stored())
        if not result.taken.is_buffered:
            found[result.key] = delivered.get(result.key, NONE_KNOWN)
        elif result.is_write or state != previous:
            found[result.key] = previous
    return found


def put_back(connection: Connection, entity: Entity, fields: Fields, results: Sequence[Result]) -> None:
    """Posts that are buffered, or that have arrived during the revert, keep their versions."""
    changes = {
        key: pair for done in results if done.taken.reverted for key, pair in done.taken.reverted.versions.items()
    }
    if not changes:
        return
    stored, new = versions.by_keys(connection, entity.id, changes), {}
    for key, (read, wanted) in changes.items():
        states = map(versions.decode_state, stored.get(key, Stored()))
        new[key] = Stored(*(to_text(wanted.with_change(read, state)) for state in states))
    unsent = versions.unsent(connection, entity.id, new, restored=True)
    still_unsent = {
        key: _unreverted(text, fields, *changes[key]) for key, text in unsent.items() if not changes[key][1].is_live
    }
    versions.save(connection, entity.id, new, still_unsent)
    joined = [(name, key) for key, (_, wanted) in changes.items() for name in wanted.lists.values()]
    versions.set_members(connection, entity.id, joined)
    versions.take_back_lists(connection, {name for read, _ in changes.values() for name in read.lists.values()})


def _unreverted(unsent: str, fields: Fields, read: KeyVersions, wanted: KeyVersions) -> str:
    """A deleted key comes back with this record. If the key is live, the record is from before it was restored."""
    same = {column for column, version in wanted.fields.items() if read.is_live or read.fields.get(column) == version}
    return to_text({name: value for name, value in decode(unsent).items() if fields.target(name) in same})


def rejoin_lists(connection: Connection, entity: Entity, reverted: Mapping[str, Kept]) -> None:
    """A row that a revert has put back is among its parent's children again, which that parent's next list must see."""
    joined = [
        (versions.list_name(entity.id, plain_name(column), parent), key)
        for key, record in reverted.items()
        for column, parent in record.links.items()
        if plain_name(column) in entity.list_columns
    ]
    versions.set_members(connection, entity.id, joined)
