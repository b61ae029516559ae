"""Routes that turn one document into another, and store nothing."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict

from app.api.access.auth import AnyCaller
from app.api.http.bodies import FileOptions, received
from app.api.http.errors import ApiProblem, validated
from app.api.http.openapi import FILE_BODY, json_body
from app.api.http.replies import json_reply
from app.api.routes.intake.posting import mappings_named
from app.api.state import bridge_of
from app.api.views import view_of
from app.files.json_files import read_document
from app.files.reading import read_rows
from app.files.sources import Row
from app.ingest.refusals import Rejection
from app.mapping import csv_export
from app.mapping.original import comprehensions
from app.mapping.original.comprehensions import merge_comprehensions
from app.mapping.original.statistics import check_rows
from app.mapping.reports import MappingWarning
from app.mapping.transform import Transform
from app.records.batches import batches
from app.records.options import DecimalSeparator, EntityName

router = APIRouter(prefix="/v1", tags=["Transform"])

_PETS = {"Pet": {"Pet_7": {"GUIDPet": "Pet_7", "Name": "Rex"}}}
_PET_MAPPING = {"Entity": "Pet", "GUIDTemplate": "Pet_{~D:Record.id~}", "Mappings": {"Name": "{~D:Record.name~}"}}


class _Request(BaseModel):
    model_config = ConfigDict(extra="forbid")

    entity: EntityName | None = None


class TransformRequest(_Request):
    """`mapping` is a mapping, the name of a configured one, or a list of those. `comprehension` is added to."""

    mapping: dict[str, Any] | str | list[dict[str, Any] | str] = {}
    rows: list[Any]
    comprehension: dict[str, Any] | None = None
    decimal_separator: DecimalSeparator = "."


class MergeRequest(_Request):
    primary: dict[str, Any]
    secondary: dict[str, Any]


@dataclass(frozen=True)
class BadRow:
    index: int
    entity: str
    code: str
    field: str | None
    detail: str


@dataclass(frozen=True)
class Transformed:
    comprehension: dict[str, dict[str, dict[str, Any]]]
    bad_rows: list[BadRow]
    warnings: Sequence[MappingWarning]


T = TypeVar("T")


@router.post(
    "/transform",
    response_model=Transformed,
    openapi_extra=json_body(
        {"mapping": _PET_MAPPING, "rows": [{"id": 7, "name": "Rex"}]}, TransformRequest.model_json_schema()
    ),
)
async def transform(request: Request, _: AnyCaller) -> Response:
    """Apply mappings to rows."""
    bridge = bridge_of(request)

    def work(document: object) -> Response:
        asked = validated(TransformRequest, document)
        given = asked.mapping if isinstance(asked.mapping, list) else [asked.mapping]
        mappings = [
            mappings_named(bridge.mappings, [mapping])[0]
            if isinstance(mapping, str)
            else bridge.compile_mapping(mapping)
            for mapping in given
        ]
        made = Transform(
            mappings,
            entity=asked.entity,
            decimal_separator=asked.decimal_separator,
            most_bytes=bridge.limits.body_bytes,
        )
        if len(asked.rows) > (most := bridge.limits.records_per_request):
            raise ApiProblem(413, "too_many_records", f"A request may hold {most:,} rows. Send them in parts.")
        comprehension = made.comprehension(map(Row, count(), asked.rows), asked.comprehension)
        rejections = (Rejection.of(row, row.problem) for row in made.bad_rows if row.problem)
        bad_rows = [view_of(BadRow, rejection) for rejection in rejections]
        return json_reply(Transformed(comprehension, bad_rows, made.warnings))

    return await _on_document(request, work)


@router.post("/check", response_model=dict[str, Any], openapi_extra=FILE_BODY)
async def check_file(request: Request, _: AnyCaller, options: Annotated[FileOptions, Query()]) -> Response:
    """Read a file as ingest would, and give statistics for each column."""
    async with received(request, bridge_of(request).limits.body_bytes, options) as body:
        source = body.source
        return json_reply(await asyncio.to_thread(lambda: check_rows(read_rows(source), source.name)))


@router.post(
    "/comprehensions/merge",
    response_model=dict[str, Any],
    openapi_extra=json_body(
        {"primary": _PETS, "secondary": {"Pet": {"Pet_7": {"Age": 3}}}}, MergeRequest.model_json_schema()
    ),
)
async def merge(request: Request, _: AnyCaller) -> Response:
    """The union of two comprehensions. For a shared GUID, the secondary's fields win."""

    def work(document: object) -> Response:
        asked = validated(MergeRequest, document)
        return json_reply(merge_comprehensions(asked.primary, asked.secondary, asked.entity))

    return await _on_document(request, work)


@router.post("/comprehensions/to-array", response_model=list[Any], openapi_extra=json_body(_PETS))
async def to_array(request: Request, _: AnyCaller, entity: EntityName | None = None) -> Response:
    """One entity's records; by default the first entity's."""
    return await _on_document(request, lambda document: json_reply(comprehensions.to_array(document, entity)))


@router.post(
    "/comprehensions/to-csv",
    response_class=Response,
    responses={200: {"content": {"text/csv": {}}}},
    openapi_extra=json_body(_PETS),
)
async def to_csv(request: Request, _: AnyCaller, entity: EntityName | None = None) -> Response:
    """One entity's records, or a list of records, as CSV."""
    lines = await _on_document(request, lambda document: csv_export.to_csv(document, entity))
    return StreamingResponse(map("".join, batches(lines, 1000, 1 << 20, len)), media_type="text/csv")


async def _on_document(request: Request, work: Callable[[object], T]) -> T:
    async with received(request, bridge_of(request).limits.body_bytes) as body:
        return await asyncio.to_thread(lambda: work(read_document(body.source)))
