"""Whether a row that a revert would delete is still needed as a parent."""

from collections.abc import Iterator, Sequence, Set
from itertools import chain

from app.records.problems import Parent, Problem, quoted
from app.repair.reversal import FORCE, Reversal
from app.store import Connection, entities, guid_map, history, kept, problems, wakeups
from app.store.entities import Entity
from app.store.guid_map import Entry
from app.store.kept import Link
from app.store.runs import RunRequest

_PAGE = 500


def still_linked(
    connection: Connection,
    entity: Entity,
    going: Sequence[Entry],
    staying: Set[str],
    run_id: str,
    request: RunRequest,
    *,
    by_key_only: bool = False,
) -> dict[str, Problem]:
    """By key, those of `going` that a live row links to, other than by a link that this revert undoes.

    `staying` are the keys of the same page that are not reverted.
    """
    names = {entry: wakeups.names_of(entity, entry)[: 1 if by_key_only else None] for entry in going}
    linked = kept.with_children(connection, chain(*names.values()))
    unsure = [entry for entry in going if not linked.isdisjoint(names[entry])]
    if not unsure:
        return {}
    known = {one.id: one for one in entities.all_systems(connection)}
    not_reverted = problems.keys_with(connection, run_id, ["deletes_held"]) | {(entity.name, key) for key in staying}

    def remains(link: Link) -> bool:
        child = known[link.entity_id]
        entry = guid_map.by_keys(connection, child.id, [link.key]).get(link.key)
        if entry is None or entry.should_be_deleted:
            return False
        if child.system != entity.system or not request.covers(child.name) or (child.name, link.key) in not_reverted:
            return True
        writes = history.of_keys_in_run(connection, request.run or "", child.id, [link.key]).get(link.key, [])
        if writes and not Reversal.of(writes).was_live:  # This revert deletes the child.
            return False
        return not any(link.column in (write.sent or {}) for write in writes)

    found: dict[str, Problem] = {}
    while True:  # A row that stays may in turn hold back its own parent.
        held = {one: link for one in unsure if (link := next(filter(remains, _links(connection, names[one])), None))}
        for entry, link in held.items():
            child = known[link.entity_id]
            # Another system's keys are not for every caller to see.
            name = (
                f"{child.name} {quoted(link.key)}"
                if child.system == entity.system
                else f"Another system's {child.name}"
            )
            found[entry.key] = Problem("changed_since", f"{name} links to the row {quoted(entry.guid)}. {FORCE}")
            not_reverted.add((entity.name, entry.key))
        unsure = [entry for entry in unsure if entry not in held]
        if not (held and entity.is_own_parent):
            return found


def _links(connection: Connection, names: Sequence[Parent]) -> Iterator[Link]:
    for parent in names:
        after = ("", "")
        while page := kept.children_of(connection, parent, after, _PAGE):
            yield from page
            after = (page[-1].child, page[-1].column)
