"""Whether a row that a revert would delete is still needed as a parent."""

from collections import defaultdict
from collections.abc import Container, Sequence
from itertools import chain

from app.records.codes import Code
from app.records.identity.keys import addressed_guid
from app.records.problems import Problem, quoted
from app.repair.reversal import FORCE, Reversal
from app.store import Connection, entities
from app.store.entities import Entity
from app.store.keys import guid_map, history, kept
from app.store.keys.guid_map import Entry
from app.store.keys.holders import links_to, names_of
from app.store.keys.kept import Link
from app.store.runs.runs import RunRequest


def still_linked(
    connection: Connection,
    entity: Entity,
    going: Sequence[Entry],
    not_reverted: Container[tuple[str, str]],
    request: RunRequest,
    *,
    by_key_only: bool = False,
) -> dict[str, Problem]:
    """Find the rows among `going` that a live row links to, other than by a link that this revert undoes.

    `not_reverted` has the entity and key of the rows that the revert has left alone so far.
    """
    names = {
        entry: names_of(entity, entry.key, entry.guid)[by_key_only and not addressed_guid(entry.key) :]
        for entry in going
    }
    linked = kept.with_children(connection, chain(*names.values()))
    if not (unsure := [entry for entry in going if not linked.isdisjoint(names[entry])]):
        return {}
    known, going_keys = {other.id: other for other in entities.all_systems(connection)}, {entry.key for entry in going}

    def is_live(link: Link) -> bool:
        entry = guid_map.by_keys(connection, link.entity_id, [link.key]).get(link.key)
        return entry is not None and not entry.should_be_deleted

    def remains(link: Link) -> bool:
        child = known[link.entity_id]
        if child.system != entity.system or not request.covers(child.name) or (child.name, link.key) in not_reverted:
            return True
        writes = history.of_keys_in_run(connection, request.run or "", child.id, [link.key]).get(link.key, [])
        if writes and not Reversal.of(writes).was_live:  # This revert deletes the child.
            return False
        return not any(link.column in (write.sent or {}) for write in writes)

    held: list[tuple[Entry, Link]] = []
    parents_of: defaultdict[str, list[tuple[Entry, Link]]] = defaultdict(list)
    for entry in unsure:
        for link in filter(is_live, links_to(connection, names[entry])):
            if remains(link):
                held.append((entry, link))
                break
            if link.entity_id == entity.id and link.key in going_keys:
                parents_of[link.key].append((entry, link))
    found: dict[str, Problem] = {}
    for entry, link in held:  # The list grows, since a row that stays holds back its own parents.
        child = known[link.entity_id]
        # Another system's keys are not for every caller to see.
        name = f"{child.name} {quoted(link.key)}" if child.system == entity.system else f"Another system's {child.name}"
        found.setdefault(
            entry.key, Problem(Code.CHANGED_SINCE, f"{name} links to the row {quoted(entry.guid)}. {FORCE}")
        )
        held += parents_of.pop(entry.key, ())
    return found
