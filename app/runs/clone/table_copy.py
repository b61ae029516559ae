"""One table's part in a run, from its checkpoint to its next."""

from collections import Counter
from contextlib import aclosing
from dataclasses import asdict, replace
from datetime import timedelta
from hashlib import sha256

from app.adapter.journal import Journal
from app.meadow.line import Line
from app.records.jsonio import encode
from app.records.problems import Problem, warning
from app.runs.clone import ledger
from app.runs.clone.config import TableOptions
from app.runs.clone.destination import Destination
from app.runs.clone.layout import Layout
from app.runs.clone.ledger import Receipt, State
from app.runs.clone.paging import pages, read_ahead
from app.runs.clone.rows import Rows
from app.runs.clone.source import Source
from app.runs.clone.tables import complete_table
from app.runs.clone.walks import BEFORE_FIRST, Checkpoint, Mode, Page, advanced, plan_walk
from app.store import Connection, progress
from app.store.progress import EntityProgress

DONE = "done"

_PAGE_SIZE = 100


class TableCopy:
    _rows: Rows
    _state: State

    def __init__(
        self,
        journal: Journal,
        destination: Destination,
        line: Line,
        layout: Layout,
        options: TableOptions,
        mode: Mode | None,
    ) -> None:
        self._journal, self._destination, self._layout = journal, destination, layout
        self._options, self._mode, self._name = options, mode, layout.name
        self._source = Source(line, layout, options.sync_deleted_records_query_string)
        self._run_id, self._dry_run = journal.claim.run_id, journal.claim.request.dry_run
        self._owner = f"{self._run_id}.{journal.claim.attempt}"
        columns = sorted((column.name, column.kind) for column in layout.columns)
        deleted = options.sync_deleted_records, options.sync_deleted_records_query_string
        self._shape = sha256(encode([line.client.url, columns, deleted])).hexdigest()

    async def survey(self, *, cloned_before: bool) -> int:
        """Decide on the walk, and say how many rows it will meet. Nothing is written."""
        stored, due = await self._destination.transact(self._look, cloned_before)
        if stored and stored.run_id == self._run_id:
            self._state = stored
            return 0  # The run has its total already.
        checkpoint, options = stored.checkpoint if stored else Checkpoint(), self._options
        above = await self._source.count(checkpoint.high)
        start = above.clock and above.clock - timedelta(seconds=options.overlap_seconds)
        next_since = f"{start:%Y-%m-%dT%H:%M:%S}.000" if start else None
        cap = options.max_records_per_entity
        walk = plan_walk(self._mode, checkpoint, next_since, cap, stamped=self._layout.updated is not None)
        self._state = State(self._shape, checkpoint, self._run_id, walk, Receipt())
        total = min(above.rows, cap or above.rows)
        if walk.high > BEFORE_FIRST:
            total += (await self._source.count(BEFORE_FIRST, walk.high, walk.since)).rows + (due if walk.since else 0)
        return total

    async def copy(self, step: EntityProgress) -> None:
        if not self._dry_run:
            await self._prepare()
        await self._journal.write(self._catch_up, step)
        if self._state.receipt.position == DONE:
            return
        size = (self._options.true_up_page_size if self._mode == "TrueUp" else None) or self._options.page_size
        walked = pages(self._source, self._state.walk, size or _PAGE_SIZE, self._retries)
        async with aclosing(read_ahead(walked)) as coming:
            async for page in coming:
                await self._journal.lifeline.check()
                remarks = await self._remarks(page) if page.through is None else []
                self._state = await self._destination.transact(self._apply, page, remarks)
                await self._journal.write(self._count, self._state.receipt)

    def _look(self, connection: Connection, cloned_before: bool) -> tuple[State | None, int]:
        """The stored state, if it still describes the table, and how many rows are due for another try."""
        self._read_columns(connection)
        stored = ledger.load(connection, self._name) if cloned_before else None
        if stored is None or stored.shape != self._shape or not self._rows.is_complete:
            return None, 0
        # An empty table was emptied by hand, unless a walk that is still under way has only skipped rows so far.
        capped = self._options.max_records_per_entity and not stored.checkpoint.whole
        if stored.run_id != self._run_id and not capped and self._rows.is_empty(connection):
            return None, 0
        return stored, ledger.count_retries(connection, self._name)

    def _read_columns(self, connection: Connection) -> None:
        self._rows = Rows(connection, self._layout, keeps_deleted=self._options.sync_deleted_records)

    async def _prepare(self) -> None:
        # The checkpoint goes first: MySQL commits DDL at once, and a crash must not leave it over an empty column.
        await self._destination.transact(ledger.take, self._name, self._owner, self._state)
        if not self._rows.is_complete:
            await self._destination.transact(complete_table, self._layout)
            await self._destination.transact(self._read_columns)

    def _catch_up(self, connection: Connection, step: EntityProgress) -> None:
        """Bring the run's counts to where the destination stands."""
        progress.start(connection, self._run_id, self._name)
        receipt = self._state.receipt
        if receipt.position == step.cursor:
            return
        if receipt.position is None:  # The walk starts over, so what an earlier attempt counted is taken back.
            receipt = Receipt(outcomes={name: -count for name, count in asdict(step.counts).items()})
        self._count(connection, receipt)

    def _count(self, connection: Connection, receipt: Receipt) -> None:
        self._journal.tally(connection, self._name, Counter(receipt.outcomes), receipt.problems, receipt.position)

    async def _retries(self, after: int, through: int, most: int) -> list[int]:
        return await self._destination.transact(ledger.retries, self._name, after, through, most)

    def _apply(self, connection: Connection, page: Page, remarks: list[Problem]) -> State:
        result = self._rows.apply(connection, page, removes=self._state.walk.removes, dry_run=self._dry_run)
        walk, checkpoint = advanced(self._state.walk, self._state.checkpoint, page)
        if walk.room == 0:
            remarks = [warning("capped", f"MaxRecordsPerEntity stopped at ID {walk.cursor}. The next run goes on.")]
        found: list[tuple[str | None, Problem]] = [(str(key), result.failures[key]) for key in sorted(result.failures)]
        found += [(None, remark) for remark in remarks]
        position = DONE if page.through is None or walk.room == 0 else str(page.through)
        receipt = Receipt(position, dict(result.outcomes), found)
        state = replace(self._state, checkpoint=checkpoint, walk=walk, receipt=receipt)
        if not self._dry_run:
            ledger.save(connection, self._name, self._owner, state)
            ledger.replace_retries(connection, self._name, page, list(result.failures))
        return state

    async def _remarks(self, last: Page) -> list[Problem]:
        walk, remarks = self._state.walk, []
        if walk.next_since is None and self._layout.updated:
            remarks.append(warning("no_clock", "Meadow's replies have no Date header, so each run reads every row."))
        if walk.removes or self._dry_run or await self._retries(BEFORE_FIRST, last.after, 1):
            return remarks
        theirs = await self._source.count_live(BEFORE_FIRST, last.after)
        ours = await self._destination.transact(self._rows.count_live)
        if theirs != ours:
            detail = f"Meadow has {theirs:,} live rows and the clone {ours:,}. If that lasts, run TrueUp."
            remarks.append(warning("counts_differ", detail))
        return remarks
