"""What a merge, or the undoing of one, changes in what we remember."""

from collections.abc import Sequence

from app.records.identity.keys import ADDRESS_MARK
from app.records.jsonio import to_text
from app.store import Connection, entities, key_tables
from app.store.engine.clock import now
from app.store.entities import Entity
from app.store.keys import aliases, guid_map, history, kept, wakeups
from app.store.keys.aliases import Alias
from app.store.keys.history import Merge, NewWrite
from app.store.keys.key_sets import erased_keys
from app.store.runs.claims import Claim


def apply(connection: Connection, entity: Entity, claim: Claim, merges: Sequence[Merge], *, has_history: bool) -> None:
    """The children of the keys are told, and follow at the end of the run."""
    entities.change(connection, entity.id, has_aliases=True)
    for merge in merges:
        names = [Alias(merge.old, merge.new, merge.is_stated)]
        if merge.guids:
            names.append(Alias(ADDRESS_MARK + merge.guids[0], ADDRESS_MARK + merge.guids[1], merge.is_stated))
        giver, taker = (merge.new, merge.old) if merge.is_undone else (merge.old, merge.new)
        if merge.takes_row:
            _hand_over(connection, entity, giver, taker)
        if merge.is_undone:
            aliases.remove(connection, entity.id, (alias.key for alias in names))
        for alias in () if merge.is_undone else names:
            aliases.add(connection, entity, alias)
        if has_history:
            _note(connection, entity, claim, merge, giver, taker)
    takers = guid_map.by_keys(connection, entity.id, (merge.old if merge.is_undone else merge.new for merge in merges))
    wakeups.tell_children(connection, entity, takers.values())


def _hand_over(connection: Connection, entity: Entity, giver: str, taker: str) -> None:
    """Versions stay with their keys, since the source may count each key's apart."""
    entries = guid_map.by_keys(connection, entity.id, [giver, taker])
    if taker in entries:  # Its own row is deleted or gone.
        key_tables.forget(connection, entity.id, [taker], keep_versions=True)
    guid_map.rename(connection, entity.id, giver, taker)
    kept.rename(connection, entity.id, giver, taker)
    history.rename(connection, entity.id, giver, taker, entries[giver].guid)
    if erased_keys.among(connection, entity.id, [giver]):
        erased_keys.add(connection, entity.id, [taker])
    if entity.parents:  # A wakeup that was due names the old key.
        wakeups.check_links_of(connection, entity.id, [taker])


def _note(connection: Connection, entity: Entity, claim: Claim, merge: Merge, giver: str, taker: str) -> None:
    """Only a row that changes its key shows as a write. The delete of a second row has its own."""
    entry = guid_map.by_keys(connection, entity.id, [taker]).get(taker) if merge.takes_row else None
    guid, row_id, outcome = (entry.guid, entry.id, "updated") if entry else ("", None, "unchanged")
    key = giver if entry else merge.old
    content = (None, None, None, None, None, claim.request.run, to_text(merge))
    history.add(connection, entity, claim.run_id, [NewWrite(key, guid, row_id, now(connection), outcome, *content)])
    if entry:
        history.rename(connection, entity.id, giver, taker, guid)
