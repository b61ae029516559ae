"""The end of a run that writes: rows whose parent has a new ID are linked to it again."""

from collections.abc import Awaitable, Callable, Mapping

from msgspec.structs import replace

from app.delivery.loader import DeliveryState, EntityLoader
from app.delivery.model.values import Marshaled, Result, rewrite
from app.delivery.prepare.marshal import hash_of
from app.meadow.reads import MeadowRow
from app.records.jsonio import Record
from app.records.kept import Kept
from app.records.problems import BadRecord, Parent
from app.runs.recorder import RunRecorder
from app.store import Connection, entities, key_tables
from app.store.entities import Entity
from app.store.keys import guid_map, kept, wakeups
from app.store.runs import progress
from app.store.runs.progress import Counts, EntityProgress

NewLoader = Callable[[Entity, EntityProgress], Awaitable[EntityLoader]]

_PAGE = 1000


async def follow_parents(state: DeliveryState, new_loader: NewLoader) -> None:
    recorder, read = state.recorder, state.system.database.read
    while names := [name for owner, name in await read(wakeups.with_moved_parents) if owner == state.system.name]:
        state.resolver.forget()
        entity, step = await recorder.write(_step, recorder, names[0])
        try:
            loader = await new_loader(entity, step)
        except BadRecord as unusable:
            await recorder.write(_give_up, recorder, entity, unusable)
            continue
        await loader.begin(drop_repeats=False)
        while (found := await read(wakeups.moved, entity.id, _PAGE)).ids:
            for keys in await read(kept.in_pages, entity.id, found.keys):
                await _follow(state, loader, keys)
            await recorder.write(wakeups.remove, found.ids)


def new_links(record: Kept, row: MeadowRow, ids: Mapping[Parent, int]) -> Record:
    """A link that someone has pointed elsewhere is left alone, like any other edit made in Meadow."""
    stored = row.values or {}
    return {
        column: ids[parent]
        for column, parent in record.links.items()
        if ids.get(parent, record.values[column]) != record.values[column]
        and stored.get(column) in (record.values[column], ids[parent])
    }


async def _follow(state: DeliveryState, loader: EntityLoader, keys: list[str]) -> None:
    database, entity, finder = state.recorder.database, loader.target.entity, loader.target.finder
    records = await database.read(kept.by_keys, entity.id, keys)
    entries = [entry for entry in (await database.read(guid_map.by_keys, entity.id, records)).values() if entry.is_live]
    ids = await state.resolver.row_ids({parent for record in records.values() for parent in record.links.values()})
    reading = finder.with_columns(column for record in records.values() for column in record.links)
    locations = await reading.locate_entries(entries)
    rewrites, results = list[Marshaled](), list[Result]()
    for entry, row in zip(entries, (location.row for location in locations), strict=True):
        record = records[entry.key]
        if row is None or row.deleted or not (values := new_links(record, row, ids)):
            continue
        # Where the row was known to hold all that we keep, it still does.
        values_hash = entry.hash and hash_of(finder.session.url, record.values | values)
        write = rewrite(entry, values, record.links, run_id=state.recorder.run_id, values_hash=values_hash)
        if values.items() <= (row.values or {}).items() and not entry.is_unconfirmed:
            results.append(Result(replace(write.taken, is_counted=False), "unchanged", record=write))
        else:
            rewrites.append(write)
    state.results.add(entity, results + await loader.rewrite(rewrites))
    await state.results.flush()
    await state.recorder.cancellation.check()
    if borrowed := [entry.key for entry in entries if entry.tie == "relinked"]:
        await state.recorder.write(key_tables.forget, entity.id, borrowed)


def _step(connection: Connection, recorder: RunRecorder, name: str) -> tuple[Entity, EntityProgress]:
    """Add the entity to the run's plan, if it is not in it."""
    entity = next(known for known in entities.of_system(connection, recorder.claim.system) if known.name == name)
    planned = progress.of_runs(connection, [recorder.run_id]).get(recorder.run_id, [])
    if all(step.entity != name for step in planned):
        progress.plan(connection, recorder.run_id, [EntityProgress(name, Counts())], first=len(planned))
    return entity, EntityProgress(name, Counts(total=wakeups.count_moved(connection, entity.id)))


def _give_up(connection: Connection, recorder: RunRecorder, entity: Entity, cause: BadRecord) -> None:
    """Count these links as failed, and stop following them. A reconcile goes on reporting them."""
    while (found := wakeups.moved(connection, entity.id, _PAGE)).ids:
        failures = [(key, cause.problem) for key in found.keys]
        recorder.count(connection, entity.name, {"failed": len(failures)}, failures)
        wakeups.remove(connection, found.ids)
