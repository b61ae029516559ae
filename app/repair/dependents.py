"""Whether a row that a revert would delete is still needed as a parent."""

from collections.abc import Iterator, Sequence, Set

from app.records.problems import Problem, quoted
from app.repair.reversal import FORCE
from app.store import Connection, entities, guid_map, history, kept, problems, wakeups
from app.store.entities import Entity
from app.store.guid_map import Entry
from app.store.kept import Link
from app.store.runs import RunRequest

_PAGE = 500


def still_linked(
    connection: Connection, entity: Entity, going: Sequence[Entry], staying: Set[str], run_id: str, request: RunRequest
) -> dict[str, Problem]:
    """By key, those of `going` that a live row links to, other than by a link that this revert undoes.

    `staying` are the keys of the same page that are not reverted.
    """
    linked = kept.with_children(connection, (name for entry in going for name in wakeups.names_of(entity, entry)))
    unsure = [entry for entry in going if not linked.isdisjoint(wakeups.names_of(entity, entry))]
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
        return not any(link.column in (write.sent or {}) for write in writes)

    found: dict[str, Problem] = {}
    while True:  # A row that stays may in turn hold back its own parent.
        held = {one: link for one in unsure if (link := next(filter(remains, _links(connection, entity, one)), None))}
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


def _links(connection: Connection, entity: Entity, entry: Entry) -> Iterator[Link]:
    for parent in wakeups.names_of(entity, entry):
        after = ("", "")
        while page := kept.children_of(connection, parent, after, _PAGE):
            yield from page
            after = (page[-1].child, page[-1].column)
