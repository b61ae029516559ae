"""The reply to a post that waits for its run."""

from msgspec import convert

from app.api.views import RunView
from app.ingest import outcomes
from app.ingest.outcomes import Posted
from app.records.jsonio import decode, to_text
from app.runs.executor import RunExecutor
from app.systems import System

LONGEST_WAIT = 60
# It travels in the stored reply, so that a repeat of an Idempotency-Key can wait as well. No client sees it.
POSTED_FIELD = "$posted"


async def with_results(text: str, system: System, executor: RunExecutor, seconds: float) -> str:
    """`text` is the reply as it was when the records were stored."""
    reply = decode(text)
    posted = reply.pop(POSTED_FIELD, None)
    if "run" in reply and (run := await executor.wait_for(reply["run"]["id"], min(seconds, LONGEST_WAIT))):
        reply["run"] = RunView.of(run)
    if posted is not None:
        reply["results"] = await system.database.read(outcomes.results, system.name, convert(posted, list[Posted]))
    return to_text(reply)
