"""What an interrupted write has left in a row, where a delete has replaced its record so that it is not sent again.

The key's next write has those values in its history. That is the delete, or a record that has replaced it in turn.
"""

from collections.abc import Iterable

from app.delivery.model.values import Marshaled
from app.meadow.reads import MeadowRow
from app.records.codes import Code
from app.records.jsonio import Record, decode
from app.records.problems import Problem
from app.records.schema import Schema
from app.records.values.stored_values import as_sendable, is_unset


def columns_in_doubt(record: Marshaled, schema: Schema) -> list[str]:
    """An interrupted write may have set these columns, which `record` does not. A row that is removed keeps none."""
    taken, entry = record.taken, record.taken.entry
    if not (taken.sent and taken.is_buffered and entry) or (taken.is_delete and not schema.soft_deletes):
        return []
    # We keep no list of a create's columns.
    written = schema.writable if entry.is_new and taken.is_delete else decode(entry.before or "{}")
    return [name for name in written if name in schema.writable and name not in record.values]


def landed_values(record: Marshaled, row: MeadowRow | None, schema: Schema) -> Record:
    entry, names = record.taken.entry, columns_in_doubt(record, schema)
    if not (names and entry and row and row.guid == entry.guid):
        return {}
    return changed_values(decode(entry.before or "{}"), row.values or {}, names, schema)


def changed_values(before: Record, stored: Record, names: Iterable[str], schema: Schema) -> Record:
    """Find the columns among `names` that differ from `before`. One that it lacks counts if it is filled."""
    changed = {}
    for name in filter(stored.__contains__, names):
        column, value = schema.writable[name], stored[name]
        if not (value == before[name] if name in before else is_unset(column, value, schema.default(name))):
            changed[name] = as_sendable(column, value)
    return changed


def warning_of(landed: Record) -> Problem:
    detail = (
        f"An earlier write was interrupted and its record replaced, and the row has new values in {', '.join(landed)}. "
        "They are taken for that write's, and the history shows them with this one."
    )
    return Problem(Code.UNCONFIRMED_WRITES, detail)
