"""The route that takes several files with their mappings, as one post."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from app.api.access.auth import PostableSystem
from app.api.http.bodies import received_form
from app.api.http.errors import invalid_request, validated
from app.api.http.openapi import form_body
from app.api.http.replies import json_reply
from app.api.routes.intake.ingest import completed, stored
from app.api.routes.intake.ingest_options import IngestOptions
from app.api.routes.intake.posting import idempotency_of, mappings_of, verifier_of
from app.api.state import bridge_of, state_of
from app.api.views import Accepted
from app.delivery.preview import ForeseenWrite, Preview, preview
from app.ingest.files.uploads import RowOutcome, RowToMend, UploadedRecords
from app.ingest.refusals import Rejection
from app.records.fields import plain_name
from app.records.problems import HELD
from app.store import Connection, entities
from app.store.runs.problems import RunProblem

router = APIRouter(prefix="/v1/systems/{system}", tags=["Ingest"])

_FIELDS = {
    "mappings": "A JSON list of mappings or their names. Each has From, the file or sheet that it reads.",
    "edits": 'Cells to change first, as {"orders": {"7": {"Total": "5.00"}}}. Null leaves a row out.',
}


class _Fields(BaseModel):
    mappings: list[dict[str, Any] | str] = Field(min_length=1, max_length=200)
    edits: dict[str, dict[int, dict[str, str] | None]] = {}


@dataclass(frozen=True)
class Imported(Accepted):
    """A dry run has the first 100 `writes` of each entity and outcome, and all `rows` that would not be written.

    `restored` counts, by entity, the updates that bring a deleted row back.
    """

    writes: Sequence[ForeseenWrite] | None = None
    rows: Sequence[RowToMend] | None = None
    restored: dict[str, int] | None = None


@router.post("/imports", status_code=202, response_model=Imported, openapi_extra=form_body(**_FIELDS))
async def import_files(
    request: Request, system: PostableSystem, options: Annotated[IngestOptions, Query()]
) -> Response:
    """Buffer the rows of several files. Their run takes those entities, and others that wait for them."""
    async with received_form(request, *_FIELDS, verify=verifier_of(request)) as form:
        bridge, given = bridge_of(request), validated(_Fields, form.fields)
        mappings = await mappings_of(bridge, system, [name for name in given.mappings if isinstance(name, str)])
        mappings += await asyncio.to_thread(
            lambda: [bridge.compile_mapping(it) for it in given.mappings if isinstance(it, dict)]
        )
        if not all(mapping.source_pattern for mapping in mappings):
            raise invalid_request('Each mapping of an import says what it reads, as in "From": "orders".')
        names = sorted({mapping.entity or "" for mapping in mappings})
        records = UploadedRecords(
            form.uploads, form.reading, mappings, given.edits, system.options_for, bool(options.snapshot)
        )
        submission = options.submission(records, names)
        if (snapshot := submission.snapshot) and snapshot.id:
            raise invalid_request("An import is a whole snapshot, or none. Post parts to the entity's records.")
        if snapshot and any(None in rows.values() for rows in given.edits.values()):
            raise invalid_request("A snapshot cannot leave a row out, since its key would be deleted.")
        idempotency = None if options.dry_run else await idempotency_of(request, form.body, None)
        taken = await system.database.read(_with_waiting_children, system.name, names)
        asked = options.run_request().model_copy(update={"entities": taken})
        submission = completed(request, system, submission, options, form.body.size)
        submission = replace(submission, idempotency=idempotency, run=asked if options.run else None)
        if not options.dry_run:
            return await stored(request, system, submission, options.wait)
        async with state_of(request).preview_turn:
            previewed = await preview(system, submission, asked, in_detail=True)
        rows = await asyncio.to_thread(records.rows_to_mend, _not_written(previewed))
    reply = Imported.of_preview(previewed, submission)
    return json_reply(replace(reply, writes=previewed.writes, rows=rows, restored=previewed.restored).stated(), 202)


def _with_waiting_children(connection: Connection, system: str, names: list[str]) -> list[str]:
    waiting, found = [entity for entity in entities.of_system(connection, system) if entity.waiting], list(names)
    for parent in found:  # The list grows as it is walked.
        found += [child.name for child in waiting if plain_name(parent) in child.parents and child.name not in found]
    return found


def _not_written(previewed: Preview) -> Iterator[tuple[RowOutcome, Rejection]]:
    yield from (("refused", rejection) for rejection in previewed.batch.rejected)
    by_key: dict[tuple[str, str | None], list[RunProblem]] = {}
    for problem in previewed.not_written:
        by_key.setdefault((problem.entity, problem.key), []).append(problem)
    for entity, record in previewed.batch.records() if by_key else ():
        for it in by_key.get((entity, record.key), ()):
            outcome: RowOutcome = "failed" if it.severity == "error" else "held" if HELD in it.detail else "waiting"
            yield outcome, Rejection(record.position, entity, str(record.place), it.code, it.field, it.detail)
