"""What is odd about the row that a record is written to."""

from collections.abc import Iterator

from app.delivery.locate.finder import Location, Match
from app.delivery.model.values import Taken
from app.records.codes import Code
from app.records.problems import Problem, quoted, warning

# These tell what the write has put right, so not even Strict refuses it for them.
MENDED = (Code.ROW_GONE, Code.GUID_CHANGED, Code.ROUNDED_KEY)


def row_warnings(location: Location, guid: str, taken: Taken, match: Match) -> Iterator[Problem]:
    row, entry, lookup = location.row, location.entry, location.by_guid.get(guid)
    if row and lookup and len(lookup.rows) > 1:
        detail = f"Meadow has {len(lookup.rows)} rows with the GUID {quoted(guid)}; ID {row.id} was used."
        yield warning(Code.DUPLICATE_GUID, detail)
    if row in location.alias_rows:
        detail = (
            f"The row {quoted(guid)} was stored under a rounded number, and now belongs to this key. "
            "If other numbers were rounded to it too, post all of their records again."
        )
        yield Problem(Code.ROUNDED_KEY, detail)
    if entry and entry.id and entry.guid != guid:
        detail = f"The row {quoted(entry.guid)} is deleted or gone, and this key now has {quoted(guid)}."
        yield Problem(Code.GUID_CHANGED, detail)
    elif taken.is_buffered and entry and not row and (entry.is_live or entry.drift == "row_gone"):
        detail = f"The row {quoted(guid)} was gone from Meadow, and was made again from this record and what we keep."
        yield warning(Code.ROW_GONE, detail)
    if not row and match.sought and any(value.rstrip(" ") != value.strip() for value in match.sought.values):
        detail = f"No row has {match.sought}, so one was made. The blanks around the value count."
        yield Problem(Code.STRAY_BLANKS, f"{detail} If they should not, remove them and revert this run.")
    yield from other_guid(taken, guid)


def other_guid(taken: Taken, guid: str) -> Iterator[Problem]:
    if taken.row_guid not in (None, guid):
        detail = f"The record gives the GUID {quoted(taken.row_guid)}, and its key has the row {quoted(guid)}."
        remedy = "The key's row was used. PUT guid-map binds a key to another row that exists."
        yield Problem(Code.GUID_NOT_BOUND, f"{detail} {remedy}")
