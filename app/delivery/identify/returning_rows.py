"""A row that is made again, or restored, gets what we keep of it beside the post's own fields."""

from collections.abc import Sequence

from msgspec.structs import replace

from app.delivery.links.references import ReferenceResolver
from app.delivery.locate.finder import Location
from app.delivery.model.options import Target
from app.delivery.model.values import Marshaled
from app.records.kept import Kept
from app.store import Connection, Database
from app.store.keys import kept
from app.store.keys.holders import holders, may_be_shared

Located = tuple[Marshaled, Location]


async def with_kept_values(
    located: list[Located], target: Target, database: Database, resolver: ReferenceResolver
) -> list[Located]:
    returning = [
        location
        for record, location in located
        if location.entry and (location.row is None or location.row.deleted)
        if not (record.taken.is_delete or record.taken.reverted)
    ]
    if not (returning and (due := await database.read(_due, target, returning))):
        return located
    ids = await resolver.row_ids({parent for record in due.values() for parent in record.links.values()})
    writable, completed = target.finder.schema.writable, []
    for record, location in located:
        if old := due.get(location.key):
            # The ID of a parent that is gone may be a stranger's by now.
            values = old.values | {column: ids.get(parent, 0) for column, parent in old.links.items()}
            unsent = {name: value for name, value in values.items() if name in writable and name not in record.values}
            record = replace(record, from_kept=unsent)
        completed.append((record, location))
    return completed


def _due(connection: Connection, target: Target, returning: Sequence[Location]) -> dict[str, Kept]:
    entity, lost = target.entity, {location.key for location in returning if location.row is None}
    pages = kept.pages(connection, entity.id, [location.key for location in returning])
    due = {key: old if key in lost else _to_restore(old) for page in pages for key, old in page.items()}
    if may_be_shared(connection, entity.name):
        keys = {location.row.guid: location.key for location in returning if location.row}
        for holder in (holder for holder in holders(connection, entity.name, keys) if holder.guid in keys):
            for theirs in map(_to_restore, kept.by_keys(connection, holder.entity_id, [holder.key]).values()):
                due[keys[holder.guid]] = due.get(keys[holder.guid], Kept()).with_values(theirs.values, theirs.links)
    return {key: old for key, old in due.items() if old.values}


def _to_restore(old: Kept) -> Kept:
    values = old.on_restore
    return Kept(
        {}, values, {name: parent for name, parent in old.links.items() if values.get(name) == old.values[name]}
    )
