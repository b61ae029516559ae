"""Runs through a Meadow Bridge that is already serving."""

from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
import msgspec

from app.api.replies import Page
from app.api.systems import EntityView, SystemView
from app.api.views import Accepted, RunView
from app.cli.display import CommandError, watch
from app.ingest.batch import IngestRefused, Rejection
from app.ingest.sent_origins import with_origin_field
from app.ingest.submission import Submission
from app.ingest.warnings import combined
from app.mapping import MappingWarning
from app.meadow.environment import certificates, with_proxies
from app.records.batches import batches
from app.records.incoming import IncomingRecord
from app.records.jsonio import encode
from app.records.limits import MIB
from app.records.options import AdapterOptions
from app.records.problems import half_a_character
from app.store.problems import ProblemGroup
from app.store.runs import RunRequest

T = TypeVar("T")

_MOST_RECORDS = 100_000  # The server's default limits, less room for the JSON around the records.
_MOST_BYTES = 60 * MIB
_FOR_READING = (
    "DecimalSeparator",
    "ThousandsSeparator",
    "Currency",
    "OnBlank",
    "Formats",
    "KeyFields",
    "References",
    "Strict",
)
_Encoded = tuple[IncomingRecord, bytes]


class Remote:
    def __init__(self, url: str, api_key: str | None, system: str) -> None:
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        timeout = httpx.Timeout(10, read=None, write=None)
        self._http = with_proxies(lambda: httpx.AsyncClient(headers=headers, timeout=timeout, verify=certificates()))
        self._name = system
        self._url, self._system = url.rstrip("/"), f"/v1/systems/{quote(system, safe='')}"

    async def aclose(self) -> None:
        await self._http.aclose()

    async def options(self) -> Callable[[str], AdapterOptions]:
        """The server's, by entity, as far as reading a file depends on them."""
        entities = _read(await self._send("GET", f"{self._system}/entities"), Page[EntityView]).items
        systems = _read(await self._send("GET", "/v1/systems"), Page[SystemView]).items
        shown = {view.entity: view.options for view in entities}
        others = next(view.options for view in systems if view.system == self._name)
        return lambda entity: AdapterOptions.model_validate(
            {name: value for name, value in shown.get(entity, others).items() if name in _FOR_READING}
        )

    async def post(self, submission: Submission) -> Accepted:
        records, rejected = await self._encoded(submission)
        accepted, warnings = 0, list[MappingWarning]()
        for part in batches(records, _MOST_RECORDS, _MOST_BYTES, lambda pair: len(pair[1])):
            try:
                answer = await self._post(part, _parameters(submission))
            except (IngestRefused, CommandError) as refusal:
                if accepted:
                    raise CommandError(
                        f"The first {accepted:,} records are buffered. Of the next part: {refusal}"
                    ) from None
                raise
            accepted, rejected = accepted + answer.accepted, [*rejected, *answer.rejected]
            warnings = combined([*warnings, *(answer.warnings or ())], ())
        return Accepted(accepted, rejected, warnings=warnings)

    async def preview(self, submission: Submission, request: RunRequest) -> Accepted:
        records, rejected = await self._encoded(submission)
        answer = await self._post(
            records,
            _parameters(submission) | {"dry_run": True, "force": request.force, "allow_deletes": request.allow_deletes},
        )
        return replace(answer, rejected=[*rejected, *answer.rejected])

    async def run(self, request: RunRequest) -> tuple[RunView, list[ProblemGroup]]:
        queued = _read(await self._send("POST", f"{self._system}/runs", request.model_dump_json().encode()), RunView)

        async def next_view() -> RunView:
            return _read(await self._send("GET", f"/v1/runs/{queued.id}", params={"wait": 0.3}), RunView)

        run = await watch(next_view)
        return run, _read(await self._send("GET", f"/v1/runs/{run.id}/problem-groups"), Page[ProblemGroup]).items

    async def buffered(self, names: Collection[str]) -> int:
        views = _read(await self._send("GET", f"{self._system}/entities"), Page[EntityView]).items
        return sum(view.pending + view.waiting + view.failed for view in views if view.entity in names)

    async def _encoded(self, submission: Submission) -> tuple[list[_Encoded], list[Rejection]]:
        encoded = _encoded(submission)
        if submission.recordless_warnings():
            options_for = await self.options()
            submission.refuse_recordless(lambda entity: options_for(entity).strict)
        return encoded

    async def _post(self, records: list[_Encoded], params: dict[str, Any]) -> Accepted:
        by_entity: dict[str, list[_Encoded]] = {}
        for pair in records:
            by_entity.setdefault(pair[0].entity, []).append(pair)
        body = encode({entity: [msgspec.Raw(text) for _, text in pairs] for entity, pairs in by_entity.items()})
        response = await self._send("POST", f"{self._system}/comprehensions", body, params)
        sent = [one for pairs in by_entity.values() for one, _ in pairs]
        listed = response.json().get("rejected", []) if "json" in response.headers.get("content-type", "") else []
        rejected = [replace(Rejection(**one), place=sent[one["index"]].place) for one in listed]
        if rejected and response.is_error:
            raise IngestRefused.of(rejected)
        return replace(_read(response, Accepted), rejected=rejected)

    async def _send(
        self, method: str, path: str, body: bytes | None = None, params: dict[str, Any] | None = None
    ) -> httpx.Response:
        try:
            return await self._http.request(method, self._url + path, content=body, params=params)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise CommandError(
                f"Cannot talk to Meadow Bridge at {self._url} ({type(error).__name__}). Check --server."
            ) from None


def _read(response: httpx.Response, shape: type[T]) -> T:
    try:
        if response.is_success:
            return msgspec.json.decode(response.content, type=shape)
        raise CommandError(f"The server answered {response.status_code}: {response.json()['detail']}")
    except (msgspec.MsgspecError, ValueError, KeyError, TypeError):
        raise CommandError(f"--server does not answer like Meadow Bridge (HTTP {response.status_code}).") from None


def _parameters(submission: Submission) -> dict[str, bool]:
    return {"partial": submission.partial} | ({"strict": True} if submission.strict else {})


def _encoded(submission: Submission) -> tuple[list[_Encoded], list[Rejection]]:
    """All files are read before anything is sent, so that an unreadable row stops the whole push."""
    records, rejected = [], []
    for one in submission.incoming:
        problem = one.problem
        if problem is None:
            try:
                records.append((msgspec.structs.replace(one, record=None), encode(with_origin_field(one))))
                continue
            except UnicodeEncodeError:
                problem = half_a_character().problem
        rejected.append(Rejection.of(one, problem))
    if rejected and not submission.partial:
        raise IngestRefused.of(rejected)
    return records, rejected
