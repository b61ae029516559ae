"""What the routes that take data in have in common."""

import asyncio
import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Annotated, BinaryIO

from fastapi import Header, Request
from msgspec import convert

from app.api.access.auth import access_of, is_signed, verify_signature
from app.api.http.bodies import Body, FileOptions, FormAsJson, received
from app.api.http.errors import ApiProblem
from app.api.views import RunView
from app.bridge import Bridge
from app.ingest import outcomes
from app.ingest.outcomes import Posted
from app.ingest.submission import Idempotency
from app.mapping.cascade import Mapping
from app.records.incoming import Poster
from app.records.jsonio import decode, to_text
from app.records.limits import Limits
from app.records.problems import quoted, storable
from app.runs.executor import RunExecutor
from app.store import receipts, saved_mappings
from app.systems import System

IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1, max_length=255, description="A repeat within 24 hours gets the first answer, and stores nothing."
    ),
]

LONGEST_WAIT = 60
SMALL_BYTES = 8192  # Reading such a body on the spot costs less than handing it to a thread.
# This field travels in the stored reply, so that a repeat of an Idempotency-Key can wait as well. No client sees it.
POSTED_FIELD = "$posted"

_RETRIED = 7 * 24 * 60 * 60  # Senders go on trying for up to three days, and people resend for some more.
_MOST_GROWTH = 200
_MOST_BODIES = 16
_MAY_BE_SECRET = re.compile(
    r"auth(?!or(?!iz))|cookie|token|secret|passw|signature|hmac|credential|jwt|(api|access|subscription)[-_]?key"
)


def posted_body(
    request: Request, system: System, options: FileOptions | None = None, form_as_json: FormAsJson | None = None
) -> AbstractAsyncContextManager[Body]:
    return received(request, system.limits.body_bytes, options, verifier_of(request), form_as_json)


def verifier_of(request: Request) -> Callable[[BinaryIO], None] | None:
    return partial(verify_signature, request) if is_signed(request) else None


def plain_headers(request: Request) -> dict[str, str]:
    """Mappings and hooks see no header whose name says that it is a credential."""
    sender = access_of(request).senders.get(request.path_params["system"])
    named = (pair for pair in request.headers.items() if not _MAY_BE_SECRET.search(pair[0]))
    return {name: storable(value) for name, value in named if not (sender and sender.is_secret(name, value))}


def poster_of(request: Request) -> Poster:
    actor = f"{request.state.sender.scheme_name} webhook" if is_signed(request) else request.state.caller.name
    return Poster(request.state.request_id, actor)


def most_record_bytes(limits: Limits, body_bytes: int) -> int:
    """A table's header is repeated in every record, so a small body can grow without bound."""
    return min(max(limits.body_bytes, body_bytes * _MOST_GROWTH), limits.body_bytes * _MOST_BODIES)


async def idempotency_of(request: Request, body: Body, key: str | None) -> Idempotency | None:
    # A signed message keeps its ID when it is sent again, by its sender or by anyone who saw it.
    if is_signed(request) and request.state.message_id:
        key = storable(f"webhook {request.state.message_id}")
        is_standard = request.state.sender.scheme_name == "standard"  # The others change details when they resend.
        return Idempotency(key, await asyncio.to_thread(_fingerprint, request, body) if is_standard else "", _RETRIED)
    found = Idempotency(key, await asyncio.to_thread(_fingerprint, request, body)) if key else None
    return found._replace(seconds=_RETRIED) if found and is_signed(request) else found


def _fingerprint(request: Request, body: Body) -> str:
    """The unpacked content is hashed, so that a retry may be compressed or framed differently."""
    query = sorted(pair for pair in request.query_params.multi_items() if pair[0] != "token")
    digest = hashlib.sha256(to_text([request.url.path, query]).encode())
    body.source.stream.seek(0)
    while block := body.source.stream.read(1 << 18):
        digest.update(block)
    return digest.hexdigest()


def mappings_named(known: dict[str, Mapping], names: Iterable[str], saved: Iterable[str] = ()) -> list[Mapping]:
    try:
        return [known[name] for name in names]
    except KeyError as unknown:
        detail = f"There is no mapping {quoted(unknown.args[0])}. Configured: {', '.join(known) or 'none'}."
        detail += f" Saved in this system: {listed}." if (listed := ", ".join(saved)) else ""
        raise ApiProblem(422, "unknown_mapping", detail) from None


async def mappings_of(bridge: Bridge, system: System, names: Sequence[str]) -> list[Mapping]:
    """A configured mapping goes before a saved one of the same name."""
    if all(name in bridge.mappings for name in names):
        return [bridge.mappings[name] for name in names]
    saved = await system.database.read(saved_mappings.of_system, system.name)
    compiled = {name: bridge.compile_mapping(saved[name]) for name in names if name in saved}
    return mappings_named(compiled | bridge.mappings, names, saved)


async def with_results(
    text: str, system: System, executor: RunExecutor, seconds: float, idempotency: Idempotency | None
) -> str:
    """Add the run's outcome to the stored reply `text`. Once the run has ended, a repeat gets this same answer."""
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
