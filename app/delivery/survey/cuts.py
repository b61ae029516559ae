"""A table's last rows also go when their parent does, as an invoice's lines do. Then its snapshot was not cut."""

from collections.abc import Mapping, Sequence

from app.delivery.links.parents import mapped_parents
from app.delivery.survey.scope import Scope
from app.ingest.snapshots.endings import EarlierEndings
from app.records.codes import Code
from app.records.holds import FEW
from app.store import Connection
from app.store.buffer import buffer, holds
from app.store.keys import kept


async def survey_cut(scope: Scope, scopes: Mapping[int, Scope]) -> None:
    """Parents must be surveyed first, since their own deletes may be held."""
    if not scope.entity.parents or not await scope.has_deletes(held_only=True):
        return
    endings, with_parent, others = EarlierEndings(scope.entity), 0, 0
    async for page in scope.pages(holds.IS_LIVE_DELETE):
        keys = [record.key for record in page if any(doubt.code == Code.SNAPSHOT_CUT for doubt in scope.doubts(record))]
        orphans = await scope.read(_losing_a_parent, scope, scopes, keys)
        with_parent, others = with_parent + len(orphans), others + len(keys) - len(orphans)
        if others > FEW or endings.has_any(set(keys) - orphans):
            return
    if with_parent:
        scope.settled.add(Code.SNAPSHOT_CUT)


def _losing_a_parent(
    connection: Connection, scope: Scope, scopes: Mapping[int, Scope], keys: Sequence[str]
) -> set[str]:
    links = {
        key: old.links.values() for page in kept.pages(connection, scope.entity.id, keys) for key, old in page.items()
    }
    going = set()
    for parent, (entity, entry) in mapped_parents(connection, {link for own in links.values() for link in own}).items():
        deletes = (record for record in buffer.fetch(connection, entity.id, [entry.key]) if record.is_delete)
        if entry.deleted or (entity.id in scopes and any(not scopes[entity.id].doubts(record) for record in deletes)):
            going.add(parent)
    return {key for key, own in links.items() if not going.isdisjoint(own)}
