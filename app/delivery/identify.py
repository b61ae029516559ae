"""Stage 6: each record gets its key's row, or a free GUID for a new one."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from app.delivery import remembering
from app.delivery.delete_guard import DeleteGuard
from app.delivery.finder import Location
from app.delivery.guid_choice import new_guid, row_of
from app.delivery.options import Target
from app.delivery.owners import Owners
from app.delivery.values import Marshaled, Result, Taken, Write
from app.meadow.reads import MeadowRow
from app.records.jsonio import Record, decode
from app.records.problems import BadRecord, Problem, quoted, warning
from app.store.guid_map import Owner


def identify(
    records: Sequence[Marshaled], locations: Sequence[Location], target: Target, owners: Owners, guard: DeleteGuard
) -> tuple[list[Write], list[Result]]:
    """Each GUID that is chosen goes into `owners`, so that no later record gets it too."""
    writes, results = [], []
    for record, location in zip(records, locations, strict=True):
        taken, row = record.taken, row_of(location, owners)
        if taken.is_delete and (row is None or row.deleted):
            results.append(_needless_delete(record, row))
            continue
        if taken.is_delete and (objection := guard.objection()):
            results.append(taken.result("waiting", objection))
            continue
        try:
            guid = row.guid if row else new_guid(target.finder.rule, location, owners)
        except BadRecord as bad:
            results.append(taken.result("failed", bad.problem))
            continue
        if location.by_guid and owners.entity_id is not None:
            owners.add(Owner(owners.entity_id, taken.key, guid))
        found = location if row is location.row else replace(location, row=row)
        before = _values_before(record, row, target) if row and target.options.keeps_before else None
        entry = remembering.before_write(taken, guid, row, before)
        writes.append(Write(record, entry, found, tuple(_row_warnings(found, guid, taken))))
    return writes, results


def columns_before(records: Iterable[Marshaled], target: Target) -> set[str]:
    """The columns to read in the lookup, so that the history has what they held."""
    if not target.options.keeps_before:
        return set()
    schema, columns = target.finder.schema, set[str]()
    for record in records:
        columns.update(schema.writable if record.taken.is_delete and not schema.soft_deletes else record.values)
    return columns


def _values_before(record: Marshaled, row: MeadowRow, target: Target) -> Record:
    stored = row.values or {}
    if record.taken.is_delete and not target.finder.schema.soft_deletes:  # Nothing else will be left of the row.
        return stored | {"Deleted": 0}
    before = {column: stored[column] for column in record.values if column in stored}
    return before | {"Deleted": int(row.deleted)} if row.deleted or record.taken.is_delete else before


def _needless_delete(record: Marshaled, row: MeadowRow | None) -> Result:
    taken, old = record.taken, record.taken.entry
    # If an earlier attempt sent this delete, it is what removed the row.
    was_ours = taken.sent and old is not None and (old.is_live or decode(old.before or "{}").get("Deleted") == 0)
    entry = remembering.after_needless_delete(old, row)
    return Result(taken, "deleted" if was_ours else "unchanged", None, (), entry, record if entry else None, old)


def _row_warnings(location: Location, guid: str, taken: Taken) -> Iterator[Problem]:
    row, entry, lookup = location.row, location.entry, location.by_guid.get(guid)
    if row and lookup and len(lookup.rows) > 1:
        detail = f"Meadow has {len(lookup.rows)} rows with the GUID {quoted(guid)}; ID {row.id} was used."
        yield warning("duplicate_guid", detail)
    if row in location.rounded_rows:
        detail = (
            f"The row {quoted(guid)} was stored under a rounded number, and now belongs to this key. "
            "If other numbers were rounded to it too, post all of their records again."
        )
        yield warning("rounded_key", detail)
    if entry and entry.id and entry.guid != guid:
        detail = f"The row {quoted(entry.guid)} is gone from Meadow, and this key now has {quoted(guid)}."
        yield warning("guid_changed", detail)
    elif taken.is_buffered and entry and not row and (entry.is_live or entry.drift == "row_gone"):
        detail = f"The row {quoted(guid)} was gone from Meadow, and was made again from this record."
        yield warning("row_gone", f"{detail} A repair adds what only earlier posts had.")
