"""Turns a scan into pages that follow each other without a gap."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from itertools import islice

from app.clone.meadow_table import MeadowTable
from app.clone.scans import ScanPage, ScanPlan
from app.records.batches import counted_batches
from app.records.jsonio import Record

# Given (after, through, most), it returns the lowest IDs in that range whose rows could not be written before.
Retries = Callable[[int, int, int], Awaitable[list[int]]]

_RETRIES_A_PAGE = 200
_ROWS_A_WRITE = 1000  # This keeps a list of IDs within every database's limit on parameters.


async def pages(source: MeadowTable, scan: ScanPlan, size: int, retries: Retries) -> AsyncGenerator[ScanPage, None]:
    """The last page has no end, unless the scan runs out of room first."""
    after, room = scan.cursor, scan.room
    while scan.since is not None and after < scan.high:
        records = await source.page(after, size, scan.high, scan.since)
        through = max(records, default=scan.high)
        due = await retries(after, through, _RETRIES_A_PAGE)
        if len(due) == _RETRIES_A_PAGE:
            through = due[-1]
        records |= await source.by_ids([row_id for row_id in due if row_id not in records])
        for page in _split(after, through, records):
            yield page
        after = through
    while room != 0:
        # A server may cap pages below the size asked for, so only an empty one is the end.
        records = await source.page(after, size, None, None) or await _confirm_end(source, scan, after, size)
        if not records:
            yield ScanPage(after, None, {})
            return
        if room is not None:
            new = sum(row_id > scan.high for row_id in records)
            records = dict(islice(records.items(), len(records) - max(0, new - room)))
            room = max(0, room - new)
        for page in _split(after, max(records), records):
            yield page
        after = max(records)


async def read_ahead(source_pages: AsyncGenerator[ScanPage, None]) -> AsyncGenerator[ScanPage, None]:
    """Meadow serves the next page while the destination writes this one."""

    async def following() -> ScanPage | None:
        return await anext(source_pages, None)

    coming = asyncio.create_task(following())
    try:
        while page := await coming:
            coming = asyncio.create_task(following())
            yield page
    finally:
        coming.cancel()
        await asyncio.gather(coming, return_exceptions=True)
        await source_pages.aclose()


async def _confirm_end(source: MeadowTable, scan: ScanPlan, after: int, size: int) -> dict[int, Record]:
    """Every row past the end is about to be removed, so one empty page is not proof enough."""
    if not scan.removes or not (left := (await source.count(after)).rows):
        return {}
    if records := await source.page(after, size, None, None):
        return records
    raise source.failure(f"an empty page, though it counts {left:,} more rows")


def _split(after: int, through: int, records: dict[int, Record]) -> list[ScanPage]:
    ids = sorted(row_id for row_id in records if row_id <= through)
    parts = list(counted_batches(ids, _ROWS_A_WRITE)) or [[]]
    ends = [*(part[-1] for part in parts[:-1]), through]
    return [
        ScanPage(start, end, {row_id: records[row_id] for row_id in part})
        for start, end, part in zip([after, *ends], ends, parts, strict=False)
    ]
