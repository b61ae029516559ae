"""Stage 6: each record gets its key's row, or a free GUID for a new one."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from app.delivery import remembering
from app.delivery.delete_guard import DeleteGuard
from app.delivery.finder import Location
from app.delivery.guid_choice import new_guid, row_of
from app.delivery.owners import Owners
from app.delivery.values import Marshaled, Result, Taken, Write
from app.meadow.reads import MeadowRow
from app.records.guids import GuidRule
from app.records.problems import BadRecord, Problem, quoted, warning
from app.store.guid_map import Owner


def identify(
    records: Sequence[Marshaled], locations: Sequence[Location], rule: GuidRule, owners: Owners, guard: DeleteGuard
) -> tuple[list[Write], list[Result]]:
    """Each GUID that is chosen goes into `owners`, so that no later record gets it too."""
    writes, results = [], []
    for record, location in zip(records, locations, strict=True):
        taken, row = record.taken, row_of(location, owners)
        if taken.is_delete and (row is None or row.deleted):
            results.append(_needless_delete(taken, row))
            continue
        if taken.is_delete and (objection := guard.objection()):
            results.append(taken.result("waiting", objection))
            continue
        try:
            guid = row.guid if row else new_guid(rule, location, owners)
        except BadRecord as bad:
            results.append(taken.result("failed", bad.problem))
            continue
        if location.by_guid and owners.entity_id is not None:
            owners.add(Owner(owners.entity_id, taken.key, guid))
        found = location if row is location.row else replace(location, row=row)
        entry = remembering.before_write(taken.key, taken.entry, guid, row)
        writes.append(Write(record, entry, found, tuple(_row_warnings(found, guid))))
    return writes, results


def _needless_delete(taken: Taken, row: MeadowRow | None) -> Result:
    # A live entry without a hash means that we had begun a write, so our own interrupted delete has most likely landed.
    was_ours = taken.entry is not None and taken.entry.is_live and taken.entry.hash is None
    entry = remembering.after_needless_delete(taken.entry, row)
    return taken.result("deleted" if was_ours else "unchanged", entry=entry)


def _row_warnings(location: Location, guid: str) -> Iterator[Problem]:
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
