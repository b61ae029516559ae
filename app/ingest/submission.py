"""One ingest request as one transaction: its records, the run that it asks for, and its receipt."""

import asyncio
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from app.ingest.batch import IngestBatch
from app.ingest.joint_posts import JointPosts
from app.ingest.outcomes import MOST_RESULTS, Posted, as_posted
from app.ingest.refusals import IngestRefused
from app.ingest.snapshots.snapshots import SnapshotUpload
from app.mapping.reports import MappingWarning
from app.records.codes import Code
from app.records.incoming import NO_POSTER, IncomingRecord, Poster
from app.records.problems import Problem, strictly
from app.store import Connection, receipts
from app.store.receipts import Receipt
from app.store.runs import problems, runs
from app.store.runs.runs import Run, RunRequest
from app.systems import System

_RECORDLESS = (Code.NO_ROWS, Code.NO_ITEMS, Code.TOTAL_ROW, Code.NOTE_ROW)


class Idempotency(NamedTuple):
    key: str
    fingerprint: str
    seconds: float = 24 * 60 * 60  # A repeat is known for so long.


@dataclass(frozen=True)
class Submission:
    """A `small` submission is read on the spot, which costs less than handing it to a thread.

    `file_warnings` and `ignored` are called once `incoming` has been read. `ignored` gives None without a Where.
    """

    incoming: Iterable[IncomingRecord]
    partial: bool = False
    run: RunRequest | None = None
    idempotency: Idempotency | None = None
    small: bool = False
    confined: bool = False
    most_bytes: int | None = None
    strict: bool = False
    file_warnings: Callable[[], Sequence[MappingWarning]] = tuple
    ignored: Callable[[], int | None] = lambda: None
    snapshot: SnapshotUpload | None = None
    wants_results: bool = False
    most_rows: int = sys.maxsize
    allowed: frozenset[str] = frozenset()
    poster: Poster = NO_POSTER

    async def validated(self, system: System) -> IngestBatch:
        def read() -> IngestBatch:
            return IngestBatch(
                system,
                self.incoming,
                self.partial,
                self.confined,
                self.most_bytes,
                self.strict,
                self.snapshot,
                self.most_rows,
                self.allowed,
                self.poster,
            )

        batch = read() if self.small else await asyncio.to_thread(read)
        self.refuse_recordless(lambda entity: system.options_for(entity).strict)
        return batch

    def refuse_recordless(self, is_strict: Callable[[str], bool]) -> None:
        for warning in self.recordless_warnings():
            if (self.strict or is_strict(warning.entity)) and warning.code not in self.allowed:
                raise IngestRefused("invalid_records", strictly(Problem(Code(warning.code), warning.detail)).detail)

    def recordless_warnings(self) -> list[MappingWarning]:
        """Warnings about rows that are missing, or that gave no record, have no record to carry them."""
        return [warning for warning in self.file_warnings() if warning.code in _RECORDLESS]


async def ingest(
    system: System,
    submission: Submission,
    reply: Callable[[IngestBatch, Run | None, list[Posted] | None], str],
    joint_posts: JointPosts | None = None,
) -> str:
    """Return the reply's text. A repeated idempotency key gets that of the first request."""
    batch = await submission.validated(system)
    if joint_posts and submission.small and not (submission.run or submission.idempotency) and batch.plain_records:
        await joint_posts.store(batch)
        return reply(batch, None, None)

    def store(connection: Connection) -> str:
        batch.keys = {} if submission.wants_results and batch.record_count <= MOST_RESULTS else None
        batch.store(connection)
        run = runs.enqueue(connection, system.name, submission.run, submission.poster.actor) if submission.run else None
        for warning in submission.file_warnings():
            if run and (not batch.accepted or warning.code in (Code.TOTAL_ROW, Code.NOTE_ROW)):
                problems.add(connection, run.id, warning.entity, [(None, Problem(Code(warning.code), warning.detail))])
        return reply(batch, run, None if batch.keys is None else as_posted(connection, system.name, batch.keys))

    def repeated(connection: Connection) -> None:
        if submission.snapshot:
            submission.snapshot.count_as_repeat(connection, system)

    return await batch.write(
        lambda connection: only_once(connection, system.name, submission.idempotency, store, repeated)
    )


def only_once(
    connection: Connection,
    system: str,
    idempotency: Idempotency | None,
    store: Callable[[Connection], str],
    repeated: Callable[[Connection], None] | None = None,
) -> str:
    """`store` returns the reply's text, which is kept for a repeat of the request."""
    if idempotency and (first := receipts.find(connection, system, idempotency.key)):
        if first.fingerprint != idempotency.fingerprint:
            detail = "This Idempotency-Key was used for another request. Give each request a key of its own."
            raise IngestRefused("idempotency_conflict", detail)
        if repeated:
            repeated(connection)
        return first.reply
    text = store(connection)
    if idempotency:
        receipts.save(connection, system, idempotency.key, Receipt(idempotency.fingerprint, text), idempotency.seconds)
    return text
