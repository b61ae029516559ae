"""Routes that take records in."""

import asyncio
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import partial
from typing import Annotated, Self

from fastapi import APIRouter, Header, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator

from app.api.auth import EntityName, PostableSystem, is_confined, is_signed, verify_signature
from app.api.bodies import Body, FileOptions, received
from app.api.openapi import CUSTOMER, FILE_BODY, json_body
from app.api.replies import json_reply
from app.api.state import bridge_of, mappings_named, state_of
from app.api.views import Accepted, RunView
from app.delivery.preview import preview
from app.ingest.batch import IngestBatch, IngestRefused
from app.ingest.file_records import FileRecords
from app.ingest.sent_origins import from_origin_fields
from app.ingest.submission import Idempotency, Submission, ingest
from app.ingest.warnings import combined
from app.mapping import MappingWarning, read_comprehension
from app.records.incoming import IncomingRecord
from app.records.jsonio import to_text
from app.records.limits import Limits
from app.store.runs import Run, RunRequest
from app.systems import System

router = APIRouter(prefix="/v1/systems/{system}", tags=["Ingest"])

_SMALL_BYTES = 8192
_MOST_GROWTH = 200
_MOST_BODIES = 16
_MOST_RECORDS_A_ROW = 10  # On average, when mappings make several of one.
_IdempotencyKey = Annotated[
    str | None,
    Header(
        min_length=1, max_length=255, description="A repeat within 24 hours gets the first answer, and stores nothing."
    ),
]


class IngestOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")  # A misspelt dry_run must not pass for a real post.

    partial: bool = Field(default=False, description="Store the good records even if some are bad.")
    strict: bool = Field(default=False, description="Refuse or fail a record for whatever would be a warning.")
    run: bool = Field(default=False, description="Also queue a run.")
    dry_run: bool = Field(
        default=False, description="Store nothing, and answer with what a run of these records would do."
    )
    force: bool = Field(default=False, description="As for a run; it goes with `run` or `dry_run`.")
    allow_deletes: bool = Field(default=False, description="As for a run; it goes with `run` or `dry_run`.")

    @model_validator(mode="after")
    def _has_a_run(self) -> Self:
        if (self.force or self.allow_deletes) and not (self.run or self.dry_run):
            raise ValueError("force and allow_deletes apply to a run, so add run=true or dry_run=true")
        return self

    def run_request(self) -> RunRequest:
        return RunRequest(force=self.force, allow_deletes=self.allow_deletes)


class RecordOptions(IngestOptions, FileOptions):
    mapping: list[str] = Field(default=[], max_length=32, description="Configured mappings to apply to each row.")


@router.post("/entities/{entity}/records", status_code=202, response_model=Accepted, openapi_extra=FILE_BODY)
async def post_records(
    request: Request,
    system: PostableSystem,
    entity: EntityName,
    options: Annotated[RecordOptions, Query()],
    idempotency_key: _IdempotencyKey = None,
) -> Response:
    """Buffer records. They are on disk when this answers; a run delivers them."""
    async with _received(request, system, options) as body:
        records = FileRecords(
            body.source, entity, mappings_named(bridge_of(request), options.mapping), system.options_for
        )
        return await _accept(request, system, body, records, options, idempotency_key, lambda: records.warnings)


@router.post(
    "/comprehensions",
    status_code=202,
    response_model=Accepted,
    openapi_extra=json_body({"Customer": {"CRM-42": CUSTOMER}}),
)
async def post_comprehension(
    request: Request,
    system: PostableSystem,
    options: Annotated[IngestOptions, Query()],
    idempotency_key: _IdempotencyKey = None,
) -> Response:
    """Buffer a whole comprehension, whatever the order of its entities."""
    async with _received(request, system, FileOptions()) as body:
        incoming = from_origin_fields(read_comprehension(body.source))
        return await _accept(request, system, body, incoming, options, idempotency_key)


def _received(request: Request, system: System, options: FileOptions) -> AbstractAsyncContextManager[Body]:
    verify = partial(verify_signature, request, system.name) if is_signed(request, system.name) else None
    return received(request, system.limits.body_bytes, options, verify)


async def _accept(
    request: Request,
    system: System,
    body: Body,
    incoming: Iterable[IncomingRecord],
    options: IngestOptions,
    idempotency_key: str | None,
    file_warnings: Callable[[], Sequence[MappingWarning]] = tuple,
) -> Response:
    limits, confined = system.limits, is_confined(request, system.name)
    # A table's header is repeated in every record, so a small body can grow without bound.
    most_bytes = min(max(limits.body_bytes, body.size * _MOST_GROWTH), limits.body_bytes * _MOST_BODIES)
    submission = Submission(
        _within(limits, incoming),
        options.partial,
        confined=confined,
        most_bytes=most_bytes,
        strict=options.strict,
        file_warnings=file_warnings,
    )
    if options.dry_run:
        async with state_of(request).preview_turn:
            previewed = await preview(system, submission, options.run_request())
        return json_reply(Accepted.of_preview(previewed, file_warnings()).stated(), 202)

    def reply(batch: IngestBatch, run: Run | None) -> str:
        warnings = combined(file_warnings(), batch.warnings)
        return to_text(Accepted(batch.accepted, batch.rejected, RunView.of(run) if run else None, warnings).stated())

    # A signed message keeps its ID when it is sent again, by its sender or by anyone who saw it.
    key = f"webhook {request.headers['webhook-id']}" if is_signed(request, system.name) else idempotency_key
    idempotency = Idempotency(key, await asyncio.to_thread(_fingerprint, request, body)) if key else None
    is_small = body.size <= _SMALL_BYTES and body.source.format != "xlsx"
    run = options.run_request() if options.run else None
    text = await ingest(system, replace(submission, run=run, idempotency=idempotency, small=is_small), reply)
    if options.run:
        bridge_of(request).worker.wake.set()
    return Response(text, 202, media_type="application/json")


def _within(limits: Limits, incoming: Iterable[IncomingRecord]) -> Iterator[IncomingRecord]:
    most = limits.records_per_request
    for count, one in enumerate(incoming):
        if one.position >= most or count >= most * _MOST_RECORDS_A_ROW:
            raise IngestRefused("too_many_records", f"A request may hold {most:,} records or rows. Send them in parts.")
        yield one


def _fingerprint(request: Request, body: Body) -> str:
    """Of the content, so that a retry may be compressed or framed differently."""
    digest = hashlib.sha256(to_text([request.url.path, sorted(request.query_params.multi_items())]).encode())
    body.source.stream.seek(0)
    while block := body.source.stream.read(1 << 18):
        digest.update(block)
    return digest.hexdigest()
