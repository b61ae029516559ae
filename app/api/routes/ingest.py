"""Routes that take records in, as they come or as a snapshot."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, model_validator

from app.api.access.auth import Bearer, EntityName, PostableSystem, SystemName, bearer_of, is_confined, postable_system
from app.api.direct_route import direct_route
from app.api.http.bodies import Body, FileOptions
from app.api.http.errors import ApiProblem
from app.api.http.openapi import CUSTOMER, FILE_BODY, json_body
from app.api.http.query_model import QueryModel
from app.api.http.replies import json_reply
from app.api.routes.posting import (
    LONGEST_IDEMPOTENCY_KEY,
    IdempotencyKey,
    idempotency_of,
    mappings_named,
    most_record_bytes,
    plain_headers,
    posted_body,
)
from app.api.routes.waiting import POSTED_FIELD, with_results
from app.api.state import bridge_of, state_of
from app.api.views import Accepted, RunView, moment
from app.delivery.preview import preview
from app.ingest.batch import IngestBatch
from app.ingest.files.file_records import FileRecords
from app.ingest.files.sent_origins import from_origin_fields
from app.ingest.outcomes import Posted
from app.ingest.refusals import IngestRefused
from app.ingest.snapshots import snapshots
from app.ingest.snapshots.snapshots import SnapshotUpload
from app.ingest.submission import Submission, ingest, only_once
from app.mapping.original.comprehensions import read_comprehension
from app.records.incoming import IncomingRecord
from app.records.jsonio import to_text
from app.records.limits import Limits
from app.records.options import ENTITY_PATTERN
from app.store import Connection
from app.store.runs.runs import Run, RunRequest
from app.systems import System

router = APIRouter(prefix="/v1/systems/{system}", tags=["Ingest"])

_SMALL_BYTES = 8192
_MOST_RECORDS_A_ROW = 10  # On average, when mappings make several of one.
_YES, _NO = ("true", "t", "1", "yes", "y", "on"), ("false", "f", "0", "no", "n", "off")
_WORD = r"^[A-Za-z0-9_-]{1,64}$"
_ENTITY = re.compile(ENTITY_PATTERN)


class CloseOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")  # A misspelt dry_run must not pass for a real post.

    run: bool = Field(default=False, description="Also queue a run.")
    dry_run: bool = Field(
        default=False, description="Store nothing, and answer with what a run of these records would do."
    )
    force: bool = Field(default=False, description="As for a run; it goes with `run` or `dry_run`.")
    allow_deletes: bool = Field(default=False, description="As for a run; it goes with `run`, `dry_run` or a snapshot.")
    retry_failed: bool = Field(default=True, description="As for a run; it goes with `run` or `dry_run`.")
    wait: float = Field(
        default=0,
        ge=0,
        description="With `run`: hold the reply until it ends, for this many seconds up to 60. "
        "A request of up to 1,000 records then gets `results`.",
    )
    expect: int | None = Field(default=None, ge=0, description="How many rows the snapshot, or this part of it, has.")

    @property
    def closes_snapshot(self) -> bool:
        return True

    @model_validator(mode="after")
    def _has_a_run(self) -> Self:
        needs_run = self.force or not self.retry_failed or (self.allow_deletes and not self.closes_snapshot)
        if needs_run and not (self.run or self.dry_run):
            raise ValueError("force, retry_failed and allow_deletes apply to a run, so add run=true or dry_run=true")
        if self.wait and not self.run:
            raise ValueError("wait applies to a run, so add run=true")
        return self

    def run_request(self) -> RunRequest:
        return RunRequest(force=self.force, retry_failed=self.retry_failed, allow_deletes=self.allow_deletes)


class IngestOptions(CloseOptions):
    partial: bool = Field(default=False, description="Store the good records even if some are bad.")
    strict: bool = Field(default=False, description="Refuse or fail a record for whatever would be a warning.")
    snapshot: str = Field(
        default="false",
        pattern=_WORD,
        description="`true` if this is all that the source has, or the ID of the open snapshot that it is a part of.",
    )

    @property
    def closes_snapshot(self) -> bool:
        return self.snapshot.lower() in _YES

    @property
    def part_of(self) -> str | None:
        return None if self.snapshot.lower() in (*_YES, *_NO) else self.snapshot

    def upload(self, entities: list[str] | None, rows: Callable[[], int]) -> SnapshotUpload | None:
        if not (self.closes_snapshot or self.part_of):
            if self.expect is not None:
                raise ApiProblem(422, "invalid_request", "expect goes with snapshot.")
            return None
        if self.partial:
            detail = "A snapshot cannot be partial, since the key of a bad row would be deleted. Nothing was stored."
            raise ApiProblem(422, "invalid_request", detail)
        return SnapshotUpload(entities, rows, self.expect, self.part_of, self.closes_snapshot, self.allow_deletes)


class RecordOptions(IngestOptions, FileOptions):
    mapping: list[str] = Field(default=[], max_length=32, description="Configured mappings to apply to each row.")


@dataclass(frozen=True)
class OpenSnapshot:
    """Each part that is stored moves `expires_at` on."""

    id: str
    expires_at: datetime | None


async def _announcing_part(request: Request, system: SystemName, bearer: Bearer) -> System:
    """This comes before the query is checked, so that a part which is refused for its query counts as refused too."""
    admitted = await postable_system(request, system, bearer)  # As a dependency, it would slow every post.
    snapshot, dry_run = (request.query_params.get(name, "false") for name in ("snapshot", "dry_run"))
    if re.fullmatch(_WORD, snapshot) and snapshot.lower() not in (*_YES, *_NO) and dry_run.lower() not in _YES:
        await admitted.database.write(system, snapshots.announce_part, admitted, snapshot)
    return admitted


_PostedTo = Annotated[System, Depends(_announcing_part)]
_RECORD_OPTIONS = QueryModel(RecordOptions)


async def _plain_arguments(request: Request) -> dict[str, Any] | None:
    """Those of `post_records`, for a request with no query and with nothing for FastAPI to refuse."""
    entity, key = request.path_params["entity"], request.headers.get("idempotency-key")
    is_valid = _ENTITY.fullmatch(entity) and (key is None or 0 < len(key) <= LONGEST_IDEMPOTENCY_KEY)
    if request.scope["query_string"] or not is_valid:
        return None
    system = await postable_system(request, request.path_params["system"], await bearer_of(request))
    return {"system": system, "entity": entity, "idempotency_key": key}


async def post_records(
    request: Request,
    system: _PostedTo,
    entity: EntityName,
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Buffer records. They are on disk when this answers; a run delivers them."""
    options = _RECORD_OPTIONS.read(request)
    async with posted_body(request, system, options) as body:
        mappings = mappings_named(bridge_of(request), options.mapping)
        headers = plain_headers(request) if mappings else None
        records = FileRecords(body.source, entity, mappings, system.options_for, headers=headers)
        submission = Submission(
            records,
            options.partial,
            strict=options.strict,
            file_warnings=lambda: records.warnings,
            ignored=lambda: records.ignored,
            snapshot=options.upload([entity], lambda: records.rows),
            read_at_once=lambda: records.read_at_once(system.limits.records_per_request),
        )
        return await _accept(request, system, body, submission, options, idempotency_key)


router.add_api_route(
    "/entities/{entity}/records",
    post_records,
    methods=["POST"],
    status_code=202,
    response_model=Accepted,
    openapi_extra=FILE_BODY | _RECORD_OPTIONS.description,
    route_class_override=direct_route(_plain_arguments),
)


@router.post(
    "/comprehensions",
    status_code=202,
    response_model=Accepted,
    openapi_extra=json_body({"Customer": {"CRM-42": CUSTOMER}}),
)
async def post_comprehension(
    request: Request,
    system: _PostedTo,
    options: Annotated[IngestOptions, Query()],
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """Buffer a whole comprehension, in any order of entities. A snapshot covers those that have records."""
    async with posted_body(request, system, FileOptions()) as body:
        count = 0

        def counted() -> Iterator[IncomingRecord]:
            nonlocal count
            for one in from_origin_fields(read_comprehension(body.source)):
                count += 1
                yield one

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

    async with posted_body(request, system, FileOptions()) as body:
        _refuse_content(body)
        idempotency = await idempotency_of(request, body, idempotency_key)
    text = await system.database.write(system.name, only_once, system.name, idempotency, start)
    return Response(text, 201, media_type="application/json")


@router.post("/entities/{entity}/snapshots/{snapshot_id}/close", status_code=202, response_model=Accepted)
async def close_snapshot(
    request: Request,
    system: PostableSystem,
    entity: EntityName,
    snapshot_id: Annotated[str, Path(pattern=_WORD)],
    options: Annotated[CloseOptions, Query()],
    idempotency_key: IdempotencyKey = None,
) -> Response:
    """The keys that have not been posted since it was opened become deletes."""
    upload = SnapshotUpload([entity], int, options.expect, snapshot_id, allow_deletes=options.allow_deletes)
    async with posted_body(request, system, FileOptions()) as body:
        _refuse_content(body)
        return await _accept(request, system, body, Submission((), snapshot=upload), options, idempotency_key)


def _refuse_content(body: Body) -> None:
    if not body.is_empty:
        raise ApiProblem(422, "invalid_request", "Nothing was done. This route takes no body; options go in the query.")


async def _accept(
    request: Request,
    system: System,
    body: Body,
    submission: Submission,
    options: CloseOptions,
    idempotency_key: str | None,
) -> Response:
    idempotency = None if options.dry_run else await idempotency_of(request, body, idempotency_key)
    submission = replace(
        submission,
        incoming=_within(system.limits, submission.incoming),
        confined=is_confined(request),
        most_bytes=most_record_bytes(system.limits, body),
        run=options.run_request() if options.run else None,
        idempotency=idempotency,
        small=body.size <= _SMALL_BYTES and body.source.format != "xlsx",
        wants_results=options.wait > 0,
    )
    if options.dry_run:
        async with state_of(request).preview_turn:
            previewed = await preview(system, submission, options.run_request())
        return json_reply(Accepted.of_preview(previewed, submission).stated(), 202)

    def reply(batch: IngestBatch, run: Run | None, posted: list[Posted] | None) -> str:
        stated = Accepted.of(batch, submission, RunView.of(run) if run else None).stated()
        return to_text(stated if posted is None else stated | {POSTED_FIELD: posted})

    text = await ingest(system, submission, reply, state_of(request).joint_posts)
    bridge_of(request).worker.note_post(system.name, queued_run=options.run)
    if options.wait:
        text = await with_results(text, system, bridge_of(request).worker.executor, options.wait, idempotency)
    return Response(text, 202, media_type="application/json")


def _within(limits: Limits, incoming: Iterable[IncomingRecord]) -> Iterator[IncomingRecord]:
    most = limits.records_per_request
    for count, one in enumerate(incoming):
        if one.position >= most or count >= most * _MOST_RECORDS_A_ROW:
            raise IngestRefused("too_many_records", f"A request may hold {most:,} records or rows. Send them in parts.")
        yield one
