"""One ingest request as one transaction: its records, the run that it asks for, and its receipt."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from app.adapter.adapter_set import AdapterSet
from app.adapter.intake import IngestRefused, Intake
from app.records.offers import Offer
from app.store import Connection, receipts, runs
from app.store.receipts import Receipt
from app.store.runs import Run, RunRequest


class Idempotency(NamedTuple):
    key: str
    fingerprint: str


@dataclass(frozen=True)
class Submission:
    """A `small` one is read on the spot, which costs less than handing it to a thread."""

    offers: Iterable[Offer]
    partial: bool = False
    run: RunRequest | None = None
    idempotency: Idempotency | None = None
    small: bool = False
    confined: bool = False


async def ingest(adapter_set: AdapterSet, submission: Submission, reply: Callable[[Intake, Run | None], str]) -> str:
    """The reply's text, which for a repeated idempotency key is that of the first request."""
    system, idempotency = adapter_set.name, submission.idempotency
    arguments = (adapter_set, submission.offers, submission.partial, submission.confined)
    intake = Intake(*arguments) if submission.small else await asyncio.to_thread(Intake, *arguments)

    def store(connection: Connection) -> str:
        if idempotency and (first := receipts.find(connection, system, idempotency.key)):
            if first.fingerprint != idempotency.fingerprint:
                detail = "This Idempotency-Key was used for another request. Give each request a key of its own."
                raise IngestRefused("idempotency_conflict", detail)
            return first.reply
        intake.store(connection)
        text = reply(intake, runs.enqueue(connection, system, submission.run) if submission.run else None)
        if idempotency:
            receipts.save(connection, system, idempotency.key, Receipt(idempotency.fingerprint, text))
        return text

    return await adapter_set.database.write(system, store)
