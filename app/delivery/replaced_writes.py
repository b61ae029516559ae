"""What an interrupted write has left in a row, where a delete has replaced its record so that it is not sent again.

The key's next write has those values in its history. That is the delete, or a record that has replaced it in turn.
"""

from app.delivery.values import Marshaled
from app.meadow.reads import MeadowRow
from app.records.jsonio import Record, decode
from app.records.problems import Problem, warning
from app.records.schema import Schema
from app.records.stored_values import as_sendable


def values_before(record: Marshaled, schema: Schema) -> Record:
    """What the row held in the columns that the interrupted write had, and `record` lacks."""
    taken = record.taken
    if not (taken.sent and taken.is_buffered and taken.entry and taken.entry.before and schema.soft_deletes):
        return {}
    before = decode(taken.entry.before)
    return {name: value for name, value in before.items() if name in schema.writable and name not in record.values}


def landed_values(record: Marshaled, row: MeadowRow | None, schema: Schema) -> Record:
    stored = (row and row.values) or {}
    changed = (name for name, old in values_before(record, schema).items() if stored.get(name, old) != old)
    return {name: as_sendable(schema.writable[name], stored[name]) for name in changed}


def warning_of(landed: Record) -> Problem:
    detail = f"An earlier write of {', '.join(landed)} was interrupted and had landed, and then a delete replaced it."
    return warning("unconfirmed_writes", f"{detail} The history shows those values with this write.")
