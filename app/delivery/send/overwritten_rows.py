"""The newest Meadow overwrites a deleted row's GUID and unique values when a create clashes with them.

The row must still come back under its own ID, to which other rows link, and with its own values.
"""

from collections.abc import Awaitable, Iterable

from app.meadow.errors import TryAgain
from app.meadow.reads import GuidLookup, MeadowRow, TableReader
from app.meadow.traits import OVERWRITTEN_MARK, overwritten
from app.meadow.writes import TableWriter
from app.records.codes import Code
from app.records.jsonio import Record
from app.records.problems import BadRecord


async def undo_replacement(reader: TableReader, row_id: int, guid: str) -> bool:
    """An upsert of a row that someone has just deleted makes a new row, which takes the old one's GUID.

    This deletes the new row, and gives the old one its GUID back and leaves it deleted. It is False if that row was
    not replaced. It may be interrupted at any step and called again.
    """
    schema, table = reader.schema, TableWriter(reader)
    set_aside = overwritten(row_id, "replacement", guid)

    async def attempt() -> bool:
        old = (await _with_text(reader).by_ids([row_id])).get(row_id)
        if old is None or old.guid != overwritten(row_id, schema.guid_name, guid):
            return False
        found = await reader.by_guids([guid, set_aside])
        for new in (row for name in (guid, set_aside) for row in found.get(name, GuidLookup()).rows):
            if new.guid == guid:  # It also has the unique values that the old row needs back.
                freed = {column: overwritten(new.id, column, guid) for column in _overwritten_columns(old)}
                await _rewrite_as_deleted(table, new, {schema.id_name: new.id, schema.guid_name: set_aside, **freed})
            elif not new.deleted:
                await _require(table.delete(new.id))
        await _rewrite_as_deleted(table, old, {schema.id_name: row_id, schema.guid_name: guid})
        return True

    return schema.soft_deletes and await reader.session.with_retries(attempt)


async def overwritten_values(reader: TableReader, deleted_ids: Iterable[int]) -> dict[int, Record]:
    """Find the marks that Meadow has put in the place of values in these rows."""
    rows = (await _with_text(reader).by_ids(deleted_ids)).values()
    return {row.id: marks for row in rows if (marks := _overwritten_columns(row))}


def lost_values(row_id: int, marks: Record, sent: Record, kept: Record) -> Record:
    """Find what must be sent besides `sent`. A mark is made from the value it replaced, and so proves a kept one."""
    lost = {column: kept.get(column) for column in marks if column not in sent}
    for column, value in lost.items():
        if overwritten(row_id, column, value) != marks[column]:
            detail = f"Meadow gave the {column} of this deleted row to another row, and we do not know what it was."
            raise BadRecord(Code.CANNOT_RESTORE, f"{detail} Post the record with a value for {column}.", column)
    return lost


def _with_text(reader: TableReader) -> TableReader:
    """Only short text can be unique."""
    return reader.with_columns(
        name for name, column in reader.schema.writable.items() if column.kind == "text" and column.size
    )


def _overwritten_columns(row: MeadowRow) -> Record:
    return {name: value for name, value in (row.values or {}).items() if str(value).startswith(OVERWRITTEN_MARK)}


async def _rewrite_as_deleted(table: TableWriter, row: MeadowRow, record: Record) -> None:
    """Meadow updates only live rows."""
    if row.deleted:
        await _require(table.undelete(row.id))
    await table.write_alone(record)
    await _require(table.delete(row.id))


async def _require(write: Awaitable[bool]) -> None:
    if not await write:
        raise TryAgain("Meadow did not delete or restore a row that it has.")
