"""The records that a reverted run has left in the buffer leave it, or a later run would deliver them."""

from collections.abc import Sequence

from msgspec.structs import replace

from app.delivery.identify.replaced_writes import changed_values
from app.delivery.locate.finder import RowFinder
from app.delivery.model.remembering import after_lookup
from app.meadow.reads import MeadowRow
from app.records.codes import Code
from app.records.jsonio import decode, to_text
from app.records.kept import Kept, Undo
from app.records.problems import Problem
from app.records.schema import Schema
from app.runs.recorder import RunRecorder
from app.store import Connection, key_tables
from app.store.buffer import buffer, leftovers
from app.store.buffer.buffer import Selection
from app.store.engine.clock import now
from app.store.entities import Entity
from app.store.keys import guid_map, history, versions
from app.store.keys.guid_map import Entry
from app.store.keys.history import NewWrite

_WITHDRAWN = "The run had left this record {}. It is withdrawn, and will not be delivered."


async def withdraw(recorder: RunRecorder, entity: Entity, finder: RowFinder | None, *, keeps_content: bool) -> None:
    """`finder` is None for an entity that nothing can be written to."""
    read, run_id, after = recorder.database.read, recorder.request.run or "", 0
    while page := await read(leftovers.page, entity, run_id, after):
        after = page[-1].position
        entries = await read(guid_map.by_keys, entity.id, [record.key for record in page if record.sent])
        unconfirmed = [entry for entry in entries.values() if entry.is_unconfirmed]
        locations = await finder.with_columns(finder.schema.writable).locate_entries(unconfirmed) if finder else []
        rows = [(entries[location.key], location.row) for location in locations]

        def save(connection: Connection, page: Sequence[leftovers.Leftover], rows: _Rows) -> None:
            heads = buffer.heads(connection, entity.id, (record.key for record in page))
            present = (record for record in page if record.key in heads)
            keys = [record.key for record in present if heads[record.key].sequence == record.sequence]
            if not recorder.request.dry_run:
                key_tables.discard(connection, entity.id, Selection(keys=keys))
            if finder and not recorder.request.dry_run:
                _note_landed(connection, entity, run_id, finder.schema, rows, keeps_content=keeps_content)
            found = [(key, Problem(Code.WITHDRAWN, _WITHDRAWN.format(heads[key].state))) for key in keys]
            recorder.count(connection, entity.name, {"skipped": len(keys)}, found, dict.fromkeys(keys, "skipped"))

        await recorder.write(save, page, rows)
        await recorder.cancellation.check()


_Rows = Sequence[tuple[Entry, MeadowRow | None]]


def _note_landed(
    connection: Connection, entity: Entity, run_id: str, schema: Schema, rows: _Rows, *, keeps_content: bool
) -> None:
    """A write that was under way when the run ended enters its history now, so that it is undone like the others."""
    writes, entries = [], []
    stored = versions.delivered(connection, entity.id, (entry.key for entry, _ in rows))
    for entry, row in rows:
        before, values = decode(entry.before or "{}"), (row and row.values) or {}
        is_live, was_live = row is not None and not row.deleted, not (entry.is_new or before.get("Deleted"))
        in_doubt = [name for name in schema.writable if entry.is_new or name in before]
        sent = changed_values({} if entry.is_new else before, values, in_doubt, schema)
        is_deleted = "Deleted" in before and not is_live
        seen = after_lookup(entry, row)._replace(is_new=False, before=None)
        if sent or (is_live and not was_live) or (is_deleted and was_live):
            outcome = "created" if entry.is_new else "deleted" if is_deleted else "updated"
            state = (stored[entry.key],) if entry.key in stored else None
            undo = replace(Undo.between(Kept(), Kept()), drift=entry.drift, matched=entry.is_new_match, versions=state)
            write = NewWrite(entry.key, entry.guid, seen.id, now(connection), outcome, matched_by=entry.matched_by)
            if keeps_content:
                write = write._replace(sent=to_text(sent), before=entry.before, undo=to_text(undo))
            writes.append(write)
            seen = seen._replace(deleted=is_deleted, drift=None, run_id=run_id)
        entries.append(seen)
    guid_map.save(connection, entity, entries)
    history.add(connection, entity, run_id, writes)
