"""Routes that take records in, as they come or as a snapshot."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import BaseModel, Field

from app.api.access.auth import SECURITY, EntityName, PostableSystem, PostAdmission, SystemName, is_confined
from app.api.http.bodies import Body
from app.api.http.openapi import CUSTOMER, FILE_BODY, json_body
from app.api.http.parameter_model import ParameterModel
from app.api.http.replies import json_reply
from app.api.routes.intake.ingest_options import (
    SNAPSHOT_PATTERN,
    CloseOptions,
    IngestOptions,
    RecordOptions,
    stored_part_of,
)
from app.api.routes.intake.posting import (
    POSTED_FIELD,
    SMALL_BYTES,
    IdempotencyKey,
    idempotency_of,
    mappings_of,
    most_record_bytes,
    plain_headers,
    posted_body,
    poster_of,
    with_results,
)
from app.api.state import bridge_of, state_of
from app.api.views import Accepted, RunView, moment
from app.delivery.preview import preview
from app.ingest.batch import IngestBatch
from app.ingest.files.file_records import FileRecords
from app.ingest.files.sent_origins import from_origin_field
from app.ingest.outcomes import Posted
from app.ingest.snapshots import snapshots
from app.ingest.snapshots.snapshots import SnapshotUpload
from app.ingest.submission import Submission, ingest, only_once
from app.mapping.original.comprehensions import read_comprehension
from app.records.holds import consent
from app.records.incoming import IncomingRecord
from app.records.jsonio import to_text
from app.store import Connection
from app.store.runs.runs import Run
from app.systems import System

router = APIRouter(prefix="/v1/systems/{system}", tags=["Ingest"])

_NO_BODY = "This route takes no body; options go in the query."


class _Target(BaseModel):
    entity: EntityName
    system: SystemName
    idempotency_key: IdempotencyKey = Field(default=None, alias="idempotency-key")


@dataclass(frozen=True)
class OpenSnapshot:
    """Each part that is stored moves `expires_at` on."""

    id: str
    expires_at: datetime | None


class _PartAdmission(PostAdmission):
    """A snapshot's part is announced before the query is checked, so that a refusal for its query is counted too."""

    async def __call__(self, request: Request, system: SystemName) -> System:
        admitted = await super().__call__(request, system)
        if snapshot := stored_part_of(request.query_params):
            await admitted.database.write(system, snapshots.announce_part, admitted, snapshot)
        return admitted


_admit_part = _PartAdmission()
_TARGET = ParameterModel(_Target, {"entity": "path", "system": "path", "idempotency-key": "header"})
_RECORD_OPTIONS = ParameterModel(RecordOptions)
_NO_OPTIONS = RecordOptions()


@router.post(
    "/entities/{entity}/records",
    status_code=202,
    response_model=Accepted,
    openapi_extra=FILE_BODY | {"parameters": _TARGET.described + _RECORD_OPTIONS.described, "security": SECURITY},
)
async def post_records(request: Request) -> Response:
    """Buffer records. They are on disk when this answers; a run delivers them."""
    system = await _admit_part(request, request.path_params["system"])
    target = _TARGET.read(request)
    options = _RECORD_OPTIONS.read(request) if request.query_params else _NO_OPTIONS
    async with posted_body(request, system, options) as body:
        mappings = await mappings_of(bridge_of(request), system, options.mapping)
        headers = plain_headers(request) if mappings else None
        records = FileRecords(body.source, target.entity, mappings, system.options_for, headers=headers)
        submission = options.submission(records, [target.entity])
        return await _accept(request, system, body, submission, options, target.idempotency_key)


@router.post(
    "/comprehensions",
    status_code=202,
    response_model=Accepted,
    openapi_extra=json_body({"Customer": {"CRM-42": CUSTOMER}}),
)
async def post_comprehension(
    request: Request,
    system: Annotated[System, Depends(_admit_part)],
    options: Annotated[IngestOptions, Query()],
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Buffer a whole comprehension, in any order of entities. A snapshot covers those that have records."""
    async with posted_body(request, system) as body:
        count = 0

        def counted() -> Iterator[IncomingRecord]:
            nonlocal count
            for incoming in read_comprehension(body.source):
                count += 1
                yield from_origin_field(incoming)

        upload = options.upload(None, lambda: count)
        submission = Submission(counted(), options.partial, strict=options.strict, snapshot=upload)
        return await _accept(request, system, body, submission, options, idempotency_key)


@router.post("/entities/{entity}/snapshots", status_code=201, response_model=OpenSnapshot)
async def open_snapshot(
    request: Request, system: PostableSystem, entity: EntityName, idempotency_key: IdempotencyKey = None
) -> Response:
    """Begin a snapshot in parts. Post each with `?snapshot=ID`, and then close it."""

    def start(connection: Connection) -> str:
        snapshot = snapshots.start(connection, system, entity)
        return to_text(OpenSnapshot(snapshot.id, moment(snapshot.expires_at)))

    async with posted_body(request, system) as body:
        body.refuse_content(_NO_BODY)
        idempotency = await idempotency_of(request, body, idempotency_key)
    text = await system.database.write(system.name, only_once, system.name, idempotency, start)
    return Response(text, 201, media_type="application/json")


@router.post("/entities/{entity}/snapshots/{snapshot_id}/close", status_code=202, response_model=Accepted)
async def close_snapshot(
    request: Request,
    system: PostableSystem,
    entity: EntityName,
    snapshot_id: Annotated[str, Path(pattern=SNAPSHOT_PATTERN)],
    options: Annotated[CloseOptions, Query()],
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """The keys that have not been posted since it was opened become deletes."""
    upload = SnapshotUpload([entity], int, options.expect, snapshot_id)
    async with posted_body(request, system) as body:
        body.refuse_content(_NO_BODY)
        return await _accept(request, system, body, Submission((), snapshot=upload), options, idempotency_key)


async def _accept(
    request: Request,
    system: System,
    body: Body,
    submission: Submission,
    options: CloseOptions,
    idempotency_key: str | None,
) -> Response:
    idempotency = None if options.dry_run else await idempotency_of(request, body, idempotency_key)
    is_small = body.size <= SMALL_BYTES and body.source.format != "xlsx"
    submission = completed(
        request, system, replace(submission, idempotency=idempotency, small=is_small), options, body.size
    )
    if options.dry_run:
        async with state_of(request).preview_turn:
            previewed = await preview(system, submission, options.run_request())
        return json_reply(Accepted.of_preview(previewed, submission).stated(), 202)
    return await stored(request, system, submission, options.wait)


def completed(request: Request, system: System, submission: Submission, options: CloseOptions, size: int) -> Submission:
    return replace(
        submission,
        most_rows=system.limits.records_per_request,
        confined=is_confined(request),
        most_bytes=most_record_bytes(system.limits, size),
        run=options.run_request() if options.run else None,
        allowed=consent(options.allow, options.allow_deletes),
        wants_results=options.wait > 0,
        poster=poster_of(request),
    )


async def stored(request: Request, system: System, submission: Submission, wait: float) -> Response:
    def reply(batch: IngestBatch, run: Run | None, posted: list[Posted] | None) -> str:
        stated = Accepted.of(batch, submission, RunView.of(run) if run else None).stated()
        return to_text(stated if posted is None else stated | {POSTED_FIELD: posted})

    text = await ingest(system, submission, reply, state_of(request).joint_posts)
    bridge_of(request).worker.note_post(system.name, queued_run=submission.run is not None)
    if wait:
        text = await with_results(text, system, bridge_of(request).worker.executor, wait, submission.idempotency)
    return Response(text, 202, media_type="application/json")
