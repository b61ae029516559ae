"""A live row that links to a deleted parent already has nothing to wait for when it names that parent again."""

from msgspec.structs import replace

from app.delivery.links.references import ReferenceResolver
from app.delivery.model.values import Linked, MissingParent
from app.records.jsonio import Record, decode
from app.records.kept import Kept
from app.records.problems import Parent
from app.store import Connection, Database
from app.store.keys import kept


async def with_unchanged_links(
    records: list[Linked], entity_id: int, database: Database, resolver: ReferenceResolver
) -> list[Linked]:
    keys = [record.taken.key for record in records if record.missing and record.taken.entry and record.taken.entry.id]
    if not keys or not (delivered := await database.read(_links, entity_id, keys)):
        return records
    named = {missing.parent for record in records if record.taken.key in delivered for missing in record.missing}
    ids = await resolver.row_ids(named.union(*(old.links.values() for old in delivered.values())))
    return [_relinked(record, old, ids) if (old := delivered.get(record.taken.key)) else record for record in records]


def _links(connection: Connection, entity_id: int, keys: list[str]) -> dict[str, Kept]:
    return {key: old for page in kept.pages(connection, entity_id, keys) for key, old in page.items() if old.links}


def _relinked(record: Linked, old: Kept, ids: dict[Parent, int]) -> Linked:
    entry = record.taken.entry
    same = [missing for missing in record.missing if entry and entry.is_live and _is_same(missing, record, old, ids)]
    columns = (missing.reference.column for missing in same)
    # The link to a parent of which no row is left stays as it is, without being sent.
    links = {column: old.links[column] for column in columns if old.links[column] in ids}
    return replace(
        record,
        values=_in_usual_order(record, {column: ids[parent] for column, parent in links.items()}),
        links={**record.links, **links},
        missing=[missing for missing in record.missing if missing not in same],
    )


def _is_same(missing: MissingParent, record: Linked, old: Kept, ids: dict[Parent, int]) -> bool:
    if (parent := old.links.get(missing.reference.column)) is None:
        return False
    if missing.sought:
        return bool(old.record.get(missing.reference.field) == decode(record.taken.text).get(missing.reference.field))
    return parent == missing.parent or (parent in ids and ids[parent] == ids.get(missing.parent))


def _in_usual_order(record: Linked, more: Record) -> Record:
    """The hash depends on the order, in which the links come last, sorted by column."""
    links = {column: record.values[column] for column in record.links} | more
    return {name: value for name, value in record.values.items() if name not in links} | dict(sorted(links.items()))
