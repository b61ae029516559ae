"""What a merge, or the undoing of one, changes in what we remember."""

from collections.abc import Sequence

from app.delivery.model.values import Taken
from app.ingest.identity import entity_for
from app.records.fields import plain_name
from app.records.identity.keys import ADDRESS_MARK
from app.records.jsonio import to_text
from app.records.kept import Kept
from app.records.problems import Parent
from app.store import Connection, entities
from app.store.engine.clock import now
from app.store.entities import Entity
from app.store.keys import aliases, guid_map, history, kept, wakeups
from app.store.keys.aliases import Alias
from app.store.keys.guid_map import Entry
from app.store.keys.history import Merge, NewWrite
from app.store.keys.key_sets import erased_keys
from app.store.runs.claims import Claim
from app.systems import System

_NO_KEY = " "  # No sender can use a blank key.


def apply(connection: Connection, entity: Entity, claim: Claim, merges: Sequence[Merge], *, has_history: bool) -> None:
    """The children of the keys are told, and follow at the end of the run."""
    entities.change(connection, entity.id, has_aliases=True)
    for merge in merges:
        pairs = [(merge.old, merge.new)]
        if merge.guids:
            pairs.append((ADDRESS_MARK + merge.guids[0], ADDRESS_MARK + merge.guids[1]))
        giver, taker = (merge.new, merge.old) if merge.is_undone else (merge.old, merge.new)
        if merge.takes_row:
            _hand_over(connection, entity, giver, taker)
        if merge.is_undone:
            aliases.remove(connection, entity.system, entity.name, (old for old, _ in pairs))
        else:
            for old, new in pairs:
                aliases.add(connection, entity, Alias(old, new, merge.is_stated, merge.run_id))
        if has_history:
            _note(connection, entity, claim, merge, giver, taker)
    takers = guid_map.by_keys(connection, entity.id, (merge.old if merge.is_undone else merge.new for merge in merges))
    wakeups.tell_children(connection, entity, takers.values())


def adopt_children(connection: Connection, system: System, parent: Entity, merged: Taken) -> None:
    """Rows that others have linked to the merged key's row enter our index of links, until they have followed it."""
    for name, column, row in merged.foreign_children:
        child, key = entity_for(connection, system, name), ADDRESS_MARK + row.guid
        prefix = system.guid_rule(name).prefix if child.guid_prefix is None else child.guid_prefix
        entities.change(connection, child.id, has_addresses=True, guid_prefix=prefix)
        entities.set_parents(connection, child.id, child.parents | {plain_name(parent.name)})
        entry = guid_map.by_keys(connection, child.id, [key]).get(key, Entry(key, row.guid, tie="relinked"))
        guid_map.save(connection, child, [entry._replace(id=row.id, deleted=False)])
        old, link = kept.by_keys(connection, child.id, [key]), Parent(parent.system, parent.name, merged.key)
        new = old.get(key, Kept()).with_values({column: merged.entry and merged.entry.id}, {column: link})
        kept.save(connection, child.id, {key: new}, old)


def _hand_over(connection: Connection, entity: Entity, giver: str, taker: str) -> None:
    """If the taker has a deleted row, the giver gets that one, so that nothing is lost and a revert can swap back.

    Versions stay with their keys, since the source may count each key's apart.
    """
    entries = guid_map.by_keys(connection, entity.id, [giver, taker])
    moves = [(giver, taker, giver)]
    if taker in entries:
        moves = [(taker, _NO_KEY, taker), *moves, (_NO_KEY, giver, taker)]
    for old_key, new_key, holder in moves:
        guid_map.rename(connection, entity.id, old_key, new_key)
        kept.rename(connection, entity.id, old_key, new_key)
        history.rename(connection, entity.id, old_key, new_key, entries[holder].guid)
    if erased_keys.among(connection, entity.id, [giver]):
        erased_keys.add(connection, entity.id, [taker])
    if entity.parents:  # A wakeup that was due names the old key.
        wakeups.check_links_of(connection, entity.id, [taker])


def _note(connection: Connection, entity: Entity, claim: Claim, merge: Merge, giver: str, taker: str) -> None:
    """Only a row that changes its key shows as a write. The delete of a second row has its own."""
    entry = guid_map.by_keys(connection, entity.id, [taker]).get(taker) if merge.takes_row else None
    guid, row_id, outcome = (entry.guid, entry.id, "updated") if entry else ("", None, "unchanged")
    key = giver if entry else merge.old
    write = NewWrite(key, guid, row_id, now(connection), outcome, reverts=claim.request.run, merge=to_text(merge))
    history.add(connection, entity, claim.run_id, [write])
    if entry:
        history.rename(connection, entity.id, giver, taker, guid)
