"""Which rows a sender that is confined to one system may address by their GUID."""

from collections import defaultdict
from collections.abc import Collection

from app.records.codes import Code
from app.records.identity.collation import collation_key
from app.records.problems import Problem, quoted
from app.store import Connection, entities
from app.store.keys.holders import holders
from app.systems import System


def unshared_guids(connection: Connection, system: System, entity: str, guids: Collection[str]) -> set[str]:
    """Find the GUIDs that belong to another system which does not share its rows."""
    url = system.server_url(entity)
    neighbours = [other for other in system.systems.values() if other.server_url(entity) == url]
    rules = {other.name: other.guid_rule(entity) for other in neighbours}
    systems_by_id = {found.id: name for name in rules if (found := entities.find(connection, name, entity))}
    systems_holding = defaultdict[str, list[str]](list)
    held = [holder for holder in holders(connection, entity, guids) if holder.entity_id in systems_by_id]
    # The owner decides whom a row is shared with, or else the first system in the configuration that has matched it.
    order = list(systems_by_id)
    for holder in sorted(held, key=lambda holder: (not holder.is_owner, order.index(holder.entity_id))):
        if not holder.is_address:
            systems_holding[collation_key(holder.guid)].append(systems_by_id[holder.entity_id])
    unshared = set()
    for guid in guids:
        mapped = systems_holding[collation_key(guid)]
        # A row that is in no map yet is told by its prefix. A tie is no proof against the sender.
        owners = mapped or [max(rules, key=lambda name: (rules[name].prefix_match(guid), name == system.name))]
        if system.name not in (*owners, *system.systems[owners[0]].options_for(entity).shared_with):
            unshared.add(guid)
    return unshared


def not_shared(system: System, row: str | int, field: str) -> Problem:
    """`row` is the GUID or ID that the sender gave. It must learn no other, since a GUID spells out its key."""
    detail = (
        f"The row {quoted(row)} belongs to another system, and this sender is confined to "
        f"{system.name}. The other system can allow it with SharedWith."
    )
    return Problem(Code.NOT_SHARED, detail, field)
