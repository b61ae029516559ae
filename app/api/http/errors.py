"""Every error as an RFC 9457 problem document."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from app.errors import RunFailure
from app.files.errors import InputTooLarge, UnreadableInput
from app.ingest.refusals import IngestRefused, Rejection
from app.mapping.errors import BadMapping
from app.records.jsonio import encode
from app.records.problems import storable
from app.store import StoreUnavailable
from app.telemetry.logs import log

M = TypeVar("M", bound=BaseModel)

MEDIA_TYPE = "application/problem+json"
_REFUSALS = {
    "buffer_full": 429,
    "identity_changed": 409,
    "too_many_records": 413,
    "unknown_snapshot": 404,
    "run_in_progress": 409,
}
_RETRY_AFTER = {429: "30", 503: "5"}


@dataclass(frozen=True)
class ProblemDocument:
    type: str
    title: str
    status: int
    code: str
    detail: str
    rejected: Sequence[Rejection]


DOCUMENTED: dict[int | str, dict[str, Any]] = {
    status: {"description": "A problem document.", "model": ProblemDocument} for status in ("4XX", "5XX")
}


class ApiProblem(Exception):
    def __init__(self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status, self.code, self.headers = status, code, headers


def invalid_request(detail: str) -> ApiProblem:
    return ApiProblem(422, "invalid_request", detail)


def problem(
    status: int, code: str, detail: str, headers: Mapping[str, str] | None = None, rejected: Sequence[Rejection] = ()
) -> Response:
    document = ProblemDocument("about:blank", HTTPStatus(status).phrase, status, code, storable(detail), rejected)
    retry = {"Retry-After": _RETRY_AFTER[status]} if status in _RETRY_AFTER else {}
    return Response(encode(document), status, {**retry, **(headers or {})}, MEDIA_TYPE)


def describe_invalid(errors: Sequence[Mapping[str, Any]]) -> str:
    return " ".join(
        f"{'.'.join(map(str, error['loc'])) or 'body'}: {error['msg'].removeprefix('Value error, ')}."
        for error in errors[:10]
    )


def validated(model: type[M], document: object) -> M:
    try:
        return model.model_validate(document)
    except ValidationError as invalid:
        raise invalid_request(describe_invalid(invalid.errors())) from None


def install(app: FastAPI) -> None:
    ours = (ApiProblem, IngestRefused, UnreadableInput, BadMapping, RunFailure, StoreUnavailable)
    for kind in (*ours, HTTPException, RequestValidationError, ClientDisconnect):
        app.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> Response:
    match error:
        case ApiProblem():
            return problem(error.status, error.code, str(error), error.headers)
        case IngestRefused():
            return problem(_REFUSALS.get(error.code, 422), error.code, str(error), rejected=error.rejected)
        case InputTooLarge():
            return problem(413, "body_too_large", str(error))
        case UnreadableInput():
            return problem(422, "unreadable_input", str(error))
        case BadMapping():
            return problem(422, "bad_mapping", str(error))
        case RunFailure():
            return problem(422, "not_configured", str(error))
        case RequestValidationError():
            return problem(422, "invalid_request", describe_invalid(error.errors()))
        case StoreUnavailable():
            log.error("store_unavailable", cause=str(error))
            return problem(
                503, "store_unavailable", "The database is unavailable or its disk is full. Send the request again."
            )
        case HTTPException():
            detail = f"{error.detail}: {request.method} {request.url.path}. The routes are listed at /docs."
            return problem(error.status_code, HTTPStatus(error.status_code).name.lower(), detail, error.headers)
        case _:
            return problem(400, "incomplete_body", "The connection closed before the whole body had arrived.")
