"""One table's part in a run, from its checkpoint to its next."""

from contextlib import aclosing
from dataclasses import asdict
from datetime import timedelta
from hashlib import sha256

from msgspec.structs import replace

from app.clone import checkpoints
from app.clone.checkpoints import PageOutcome, TableState
from app.clone.config import TableOptions
from app.clone.destination import Destination
from app.clone.destination_table import DestinationTable
from app.clone.layout import Layout
from app.clone.meadow_table import MeadowTable
from app.clone.paging import pages, read_ahead
from app.clone.scans import BEFORE_FIRST, Checkpoint, Mode, ScanPage, advanced, plan_scan
from app.clone.tables import complete_table
from app.meadow.session import MeadowSession
from app.records.codes import Code
from app.records.jsonio import encode
from app.records.problems import Problem
from app.runs.recorder import RunRecorder
from app.store import Connection
from app.store.runs import progress
from app.store.runs.progress import EntityProgress

DONE = "done"

_PAGE_SIZE = 100


class TableCopy:
    _rows: DestinationTable
    _state: TableState

    def __init__(
        self,
        recorder: RunRecorder,
        destination: Destination,
        session: MeadowSession,
        layout: Layout,
        options: TableOptions,
        mode: Mode | None,
    ) -> None:
        self._recorder, self._destination, self._layout = recorder, destination, layout
        self._options, self._mode, self._name = options, mode, layout.name
        self._source = MeadowTable(session, layout, options.sync_deleted_records_query_string)
        self._run_id, self._dry_run = recorder.run_id, recorder.request.dry_run
        self._owner = f"{self._run_id}.{recorder.claim.attempt}"
        columns = sorted((column.name, column.kind) for column in layout.columns)
        deleted = options.sync_deleted_records, options.sync_deleted_records_query_string
        self._shape = sha256(encode([session.url, columns, deleted])).hexdigest()

    async def survey(self, *, cloned_before: bool) -> int:
        """Decide on the scan, and say how many rows it will meet. Nothing is written."""
        stored, due = await self._destination.transact(self._look, cloned_before)
        if stored and stored.run_id == self._run_id:
            self._state = stored
            return 0  # The run has its total already.
        checkpoint, options = stored.checkpoint if stored else Checkpoint(), self._options
        above = await self._source.count(checkpoint.high)
        start = above.clock and above.clock - timedelta(seconds=options.overlap_seconds)
        next_since = f"{start:%Y-%m-%dT%H:%M:%S}.000" if start else None
        cap = options.max_records_per_entity
        scan = plan_scan(self._mode, checkpoint, next_since, cap, stamped=self._layout.updated is not None)
        self._state = TableState(self._shape, checkpoint, self._run_id, scan, PageOutcome())
        total = min(above.rows, cap or above.rows)
        if scan.high > BEFORE_FIRST:
            total += (await self._source.count(BEFORE_FIRST, scan.high, scan.since)).rows + (due if scan.since else 0)
        return total

    async def copy(self, step: EntityProgress) -> None:
        if not self._dry_run:
            await self._prepare()
        await self._recorder.write(self._catch_up, step)
        if self._state.last_page.position == DONE:
            return
        own_size = (self._options.true_up_page_size if self._mode == "TrueUp" else None) or self._options.page_size
        size = own_size or self._source.session.settings.download_batch_size or _PAGE_SIZE
        scanned = pages(self._source, self._state.scan, size, self._retries)
        async with aclosing(read_ahead(scanned)) as coming:
            async for page in coming:
                await self._recorder.cancellation.check()
                await self._recorder.let_pass()
                remarks = await self._remarks(page) if page.through is None else []
                self._state = await self._destination.transact(self._apply, page, remarks)
                await self._recorder.write(self._count, self._state.last_page)

    def _look(self, connection: Connection, cloned_before: bool) -> tuple[TableState | None, int]:
        """Return the stored state, if it still describes the table, and how many rows are due for another try."""
        self._read_columns(connection)
        stored = checkpoints.load(connection, self._name) if cloned_before else None
        if stored is None or stored.shape != self._shape or not self._rows.is_complete:
            return None, 0
        # An empty table was emptied by hand, unless a scan that is still under way has only skipped rows so far.
        capped = self._options.max_records_per_entity and not stored.checkpoint.whole
        if stored.run_id != self._run_id and not capped and self._rows.is_empty(connection):
            return None, 0
        return stored, checkpoints.count_retries(connection, self._name)

    def _read_columns(self, connection: Connection) -> None:
        self._rows = DestinationTable(connection, self._layout, keeps_deleted=self._options.sync_deleted_records)

    async def _prepare(self) -> None:
        # The checkpoint goes first: MySQL commits DDL at once, and a crash must not leave it over an empty column.
        await self._destination.transact(checkpoints.take, self._name, self._owner, self._state)
        if not self._rows.is_complete:
            await self._destination.transact(complete_table, self._layout)
            await self._destination.transact(self._read_columns)

    def _catch_up(self, connection: Connection, step: EntityProgress) -> None:
        """Bring the run's counts to where the destination stands."""
        progress.start(connection, self._run_id, self._name)
        last_page = self._state.last_page
        if last_page.position == step.cursor:
            return
        if last_page.position is None:  # The scan starts over, so what an earlier attempt counted is taken back.
            last_page = PageOutcome(outcomes={name: -count for name, count in asdict(step.counts).items()})
        self._count(connection, last_page)

    def _count(self, connection: Connection, last_page: PageOutcome) -> None:
        self._recorder.count(connection, self._name, last_page.outcomes, last_page.problems)
        self._recorder.set_cursor(connection, self._name, last_page.position)

    async def _retries(self, after: int, through: int, most: int) -> list[int]:
        return await self._destination.transact(checkpoints.retries, self._name, after, through, most)

    def _apply(self, connection: Connection, page: ScanPage, remarks: list[Problem]) -> TableState:
        result = self._rows.apply(connection, page, removes=self._state.scan.removes, dry_run=self._dry_run)
        scan, checkpoint = advanced(self._state.scan, self._state.checkpoint, page)
        if scan.room == 0:
            remarks = [Problem(Code.CAPPED, f"MaxRecordsPerEntity stopped at ID {scan.cursor}. The next run goes on.")]
        found: list[tuple[str | None, Problem]] = [(str(key), result.failures[key]) for key in sorted(result.failures)]
        found += [(None, remark) for remark in remarks]
        position = DONE if page.through is None or scan.room == 0 else str(page.through)
        last_page = PageOutcome(position, dict(result.outcomes), found)
        state = replace(self._state, checkpoint=checkpoint, scan=scan, last_page=last_page)
        if not self._dry_run:
            checkpoints.save(connection, self._name, self._owner, state)
            checkpoints.replace_retries(connection, self._name, page, list(result.failures))
        return state

    async def _remarks(self, last: ScanPage) -> list[Problem]:
        scan, remarks = self._state.scan, []
        if scan.next_since is None and self._layout.updated:
            remarks.append(Problem(Code.NO_CLOCK, "Meadow's replies have no Date header, so each run reads every row."))
        if scan.removes or self._dry_run or await self._retries(BEFORE_FIRST, last.after, 1):
            return remarks
        theirs = await self._source.count_live(BEFORE_FIRST, last.after)
        ours = await self._destination.transact(self._rows.count_live)
        if theirs != ours:
            detail = f"Meadow has {theirs:,} live rows and the clone {ours:,}. If that lasts, run TrueUp."
            remarks.append(Problem(Code.COUNTS_DIFFER, detail))
        return remarks
