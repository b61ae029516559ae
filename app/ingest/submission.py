"""One ingest request as one transaction: its records, the run that it asks for, and its receipt."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from app.ingest.batch import IngestBatch, IngestRefused
from app.records.incoming import IncomingRecord
from app.store import Connection, receipts, runs
from app.store.receipts import Receipt
from app.store.runs import Run, RunRequest
from app.systems import System


class Idempotency(NamedTuple):
    key: str
    fingerprint: str


@dataclass(frozen=True)
class Submission:
    """A `small` one is read on the spot, which costs less than handing it to a thread."""

    incoming: Iterable[IncomingRecord]
    partial: bool = False
    run: RunRequest | None = None
    idempotency: Idempotency | None = None
    small: bool = False
    confined: bool = False
    most_bytes: int | None = None

    async def validated(self, system: System) -> IngestBatch:
        arguments = (system, self.incoming, self.partial, self.confined, self.most_bytes)
        return IngestBatch(*arguments) if self.small else await asyncio.to_thread(IngestBatch, *arguments)


async def ingest(system: System, submission: Submission, reply: Callable[[IngestBatch, Run | None], str]) -> str:
    """The reply's text, which for a repeated idempotency key is that of the first request."""
    idempotency, batch = submission.idempotency, await submission.validated(system)

    def store(connection: Connection) -> str:
        if idempotency and (first := receipts.find(connection, system.name, idempotency.key)):
            if first.fingerprint != idempotency.fingerprint:
                detail = "This Idempotency-Key was used for another request. Give each request a key of its own."
                raise IngestRefused("idempotency_conflict", detail)
            return first.reply
        batch.store(connection)
        text = reply(batch, runs.enqueue(connection, system.name, submission.run) if submission.run else None)
        if idempotency:
            receipts.save(connection, system.name, idempotency.key, Receipt(idempotency.fingerprint, text))
        return text

    return await system.database.write(system.name, store)
