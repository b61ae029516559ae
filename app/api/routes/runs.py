"""Routes that start, watch and cancel runs."""

import json
import re
from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import ConfigDict, Field, ValidationError

from app.api.access.auth import AnyCaller, WritableSystem, require, require_system
from app.api.access.credentials import Caller
from app.api.http import replies
from app.api.http.bodies import received
from app.api.http.errors import ApiProblem, describe_invalid, invalid_request
from app.api.http.exports import EXPORTED, Listing
from app.api.http.openapi import json_body
from app.api.http.replies import Cursor, Limit, Page, Text, json_reply, pollable
from app.api.routes.intake.posting import LONGEST_WAIT
from app.api.routes.records.history import system_of_run
from app.api.state import bridge_of
from app.api.views import RunView, view_of
from app.records.problems import Severity
from app.store import Connection
from app.store.runs import problems, runs
from app.store.runs.problems import ProblemGroup
from app.store.runs.runs import Run, RunKind, RunRequest, RunState

router = APIRouter(prefix="/v1", tags=["Runs"])

_REQUEST_BYTES = 100_000
_KEPT = "Ended runs are kept for RetentionDays, and routine ones of an IntervalSeconds below 1 for ten minutes."
_SHORT_ID = re.compile(r"[0-9a-f]{8,21}")


@dataclass(frozen=True)
class ProblemView:
    """`outcome` is what the run made of the record."""

    entity: str
    key: str | None
    severity: Severity
    code: str
    field: str | None
    detail: str
    outcome: str | None


class RunParameters(RunRequest):
    model_config = ConfigDict(strict=False)  # A query holds only text.

    events: None = Field(default=None, description="It goes in the body.")


@router.post(
    "/systems/{system}/runs",
    status_code=202,
    response_model=RunView,
    openapi_extra=json_body(
        {"entities": ["Customer"], "dry_run": True},
        RunRequest.model_json_schema(ref_template="#/components/schemas/{model}"),
        required=False,
    ),
)
async def start_run(
    request: Request, system: WritableSystem, caller: AnyCaller, parameters: Annotated[RunParameters, Query()]
) -> Response:
    """Queue a run, or join the same one if it is still queued. Each field may be in the body or in the query."""
    bridge, asked = bridge_of(request), await _run_request(request, parameters)
    if asked.run is not None:
        require(caller, "admin")
        await system.database.read(_check_revertible, system.name, asked.run)
    if asked.kind == "clone":
        require(caller, "admin", unconfined=True)
        bridge.check_clone()
    run = await system.database.write(system.name, runs.enqueue, system.name, asked, caller.name)
    bridge.worker.wake.set()
    return json_reply(RunView.of(run), 202, {"Location": f"/v1/runs/{run.id}"})


@router.get("/runs", response_model=Page[RunView])
async def list_runs(
    request: Request,
    caller: AnyCaller,
    system: Text = None,
    state: RunState | None = None,
    kind: RunKind | None = None,
    routine: Annotated[
        bool | None, Query(description="`false` leaves out the automatic runs of a few records that had no problem.")
    ] = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """Newest first."""
    if system is not None:
        require_system(caller, system)
    found = await bridge_of(request).database.read(
        runs.newest,
        caller.system or system,
        replies.from_cursor(cursor),
        limit + 1,
        state=state,
        kind=kind,
        routine=routine,
    )
    return pollable(request, replies.paged(found, limit, lambda run: run.id, RunView.of))


@router.get("/runs/{run_id}", response_model=RunView)
async def show_run(
    request: Request,
    caller: AnyCaller,
    run_id: str,
    wait: Annotated[
        float, Query(ge=0, description="Hold the reply until the run ends, for this many seconds up to 60.")
    ] = 0,
) -> Response:
    run = await _visible(request, caller, run_id)
    if wait and run.is_open:
        run = await bridge_of(request).worker.executor.wait_for(run.id, min(wait, LONGEST_WAIT)) or run
    return pollable(request, RunView.of(run))


@router.get("/runs/{run_id}/problems", response_model=Page[ProblemView], responses=EXPORTED)
async def list_problems(
    request: Request,
    caller: AnyCaller,
    run_id: str,
    listing: Listing,
    entity: Text = None,
    severity: Severity | None = None,
    code: Text = None,
) -> Response:
    """Every error and every waiting record, and the first 100 other warnings for each entity, code and field."""
    run, database = await _visible(request, caller, run_id), bridge_of(request).database

    async def page(cursor: str | None, limit: int) -> Page[ProblemView]:
        after = replies.number_from_cursor(cursor)
        found = await database.read(
            problems.page, run.id, after, limit + 1, entity=entity, severity=severity, code=code
        )
        return replies.paged(found, limit, lambda problem: problem.id, partial(view_of, ProblemView))

    return await listing.reply(page, ProblemView, f"problems-{run.id}")


@router.get("/runs/{run_id}/problem-groups", response_model=Page[ProblemGroup])
async def list_problem_groups(request: Request, caller: AnyCaller, run_id: str) -> Response:
    """Problems by cause, with their full counts and a few examples."""
    run = await _visible(request, caller, run_id)
    return pollable(request, Page(await bridge_of(request).database.read(problems.groups, run.id)))


@router.post("/runs/{run_id}/cancel", status_code=202, response_model=RunView)
async def cancel_run(request: Request, caller: AnyCaller, run_id: str) -> Response:
    """Stop between batches. The rest stays buffered, and automatic runs pause until someone starts a run."""
    require(caller, "admin")
    run = await _visible(request, caller, run_id)
    return json_reply(RunView.of(await bridge_of(request).worker.executor.cancel(run)), 202)


async def _run_request(request: Request, parameters: RunParameters) -> RunRequest:
    async with received(request, _REQUEST_BYTES) as body:
        body.source.stream.seek(0)
        text = body.source.stream.read().strip() or b"{}"
    try:
        asked = RunRequest.model_validate_json(text)
    except ValidationError as invalid:
        raise invalid_request(describe_invalid(invalid.errors())) from None
    names = Counter(name for name, _ in json.loads(text, object_pairs_hook=list))
    if repeated := [name for name, count in names.items() if count > 1]:
        raise invalid_request(f"The body gives {repeated[0]} more than once.")
    in_query = parameters.model_dump(include=set(request.query_params))
    if clashing := [
        name for name in asked.model_fields_set & in_query.keys() if getattr(asked, name) != in_query[name]
    ]:
        raise invalid_request(f"The query and the body differ on {min(clashing)}. Give it once.")
    asked = asked.model_copy(update=in_query)
    if contradiction := asked.contradiction:
        raise invalid_request(contradiction)
    return asked


def _check_revertible(connection: Connection, system: str, run_id: str) -> None:
    if system_of_run(connection, run_id) != system:
        raise ApiProblem(404, "unknown_run", f"{system} has no such run. A run's writes are kept for HistoryDays.")
    if (run := runs.find(connection, run_id)) and not run.request.writes:
        raise invalid_request("That run does not write to Meadow, so there is nothing to revert.")
    if run and run.is_open:
        raise ApiProblem(
            409, "run_in_progress", "That run has not ended. Wait for it, or cancel it, and then revert it."
        )


async def _visible(request: Request, caller: Caller, run_id: str) -> Run:
    read = bridge_of(request).database.read
    run = await read(runs.find, run_id) if run_id.isalnum() else None
    if run is None and _SHORT_ID.fullmatch(run_id):
        run = await read(runs.find_by_ending, run_id, caller.system)
    if run is None or not caller.may_see(run.system):
        raise ApiProblem(404, "unknown_run", f"There is no such run. {_KEPT}")
    return run
