"""The reply to a post that waits for its run."""

from msgspec import convert

from app.api.views import RunView
from app.ingest import outcomes
from app.ingest.outcomes import Posted
from app.ingest.submission import Idempotency
from app.records.jsonio import decode, to_text
from app.runs.executor import RunExecutor
from app.store import receipts
from app.systems import System

LONGEST_WAIT = 60
# It travels in the stored reply, so that a repeat of an Idempotency-Key can wait as well. No client sees it.
POSTED_FIELD = "$posted"


async def with_results(
    text: str, system: System, executor: RunExecutor, seconds: float, idempotency: Idempotency | None
) -> str:
    """`text` is the stored reply. Once the run has ended, a repeat of the request gets the same answer as this one."""
    reply = decode(text)
    if "run" not in reply or reply["run"]["finished_at"]:
        return text
    posted, run = reply.pop(POSTED_FIELD, None), await executor.wait_for(reply["run"]["id"], min(seconds, LONGEST_WAIT))
    if run:
        reply["run"] = RunView.of(run)
    if posted is not None:
        reply["results"] = await system.database.read(outcomes.results, system.name, convert(posted, list[Posted]))
    text = to_text(reply)
    if idempotency and run and not run.is_open:
        await system.database.write(system.name, receipts.replace_reply, system.name, idempotency.key, text)
    return text
