"""Which rows a run must read, and what it may claim to have copied afterwards."""

from dataclasses import dataclass, replace
from typing import Literal

from app.records.jsonio import Record

Mode = Literal["Initial", "Ongoing", "TrueUp"]

BEFORE_FIRST = -1


@dataclass(frozen=True)
class Checkpoint:
    """The rows up to the ID `high` are copied, but for changes stamped `since` or later. With `whole`, none lay above.

    An interrupted first copy is a checkpoint too, so a later run both continues it and catches up behind it.
    """

    since: str | None = None
    high: int = BEFORE_FIRST
    whole: bool = False


@dataclass(frozen=True)
class ScanPlan:
    """A scan reads in ID order. Up to `high`, it takes only the rows stamped `since` or later, if that is set."""

    since: str | None
    high: int
    removes: bool
    next_since: str | None
    room: int | None  # MaxRecordsPerEntity allows this many more rows above `high`.
    cursor: int = BEFORE_FIRST


@dataclass(frozen=True)
class ScanPage:
    """A page has all that the scan found for the IDs above `after`, up to `through` or without end."""

    after: int
    through: int | None
    records: dict[int, Record]


def plan_scan(
    mode: Mode | None, checkpoint: Checkpoint, next_since: str | None, cap: int, *, stamped: bool
) -> ScanPlan:
    again = mode == "TrueUp" or (mode == "Initial" and checkpoint.whole)
    # Without stamps, Ongoing reads every row anyway. Such a table usually has no other delete than a hard one.
    removes = mode == "TrueUp" or (not stamped and checkpoint.whole)
    since = None if again or not stamped else checkpoint.since
    return ScanPlan(since, checkpoint.high, removes, next_since, cap or None)


def advanced(scan: ScanPlan, checkpoint: Checkpoint, page: ScanPage) -> tuple[ScanPlan, Checkpoint]:
    if page.through is None:
        return scan, Checkpoint(scan.next_since, scan.cursor, whole=True)
    room = None if scan.room is None else scan.room - sum(row_id > scan.high for row_id in page.records)
    if page.through >= checkpoint.high and (not checkpoint.whole or room == 0):
        checkpoint = Checkpoint(scan.next_since, page.through)
    return replace(scan, cursor=page.through, room=room), checkpoint
