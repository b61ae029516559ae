"""Runs through a Meadow Bridge that is already serving."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from app.api.http.replies import Page
from app.api.routes.ingest import OpenSnapshot
from app.api.routes.systems import EntityView, SystemView
from app.api.views import Accepted, RunView
from app.cli import client
from app.cli.client import Client, path_of
from app.cli.display import CommandError
from app.cli.other_runs import OtherRuns
from app.ingest.files.sent_origins import with_origin_field
from app.ingest.refusals import IngestRefused, Rejection
from app.ingest.snapshots.snapshots import SnapshotUpload
from app.ingest.spool import Spool
from app.ingest.submission import Submission
from app.ingest.warnings import combined
from app.records.batches import batches
from app.records.jsonio import encode
from app.records.limits import MIB
from app.records.options import AdapterOptions
from app.records.problems import half_a_character, storable
from app.store.runs.problems import ProblemGroup
from app.store.runs.runs import RunRequest

_MOST_RECORDS = 100_000  # The server's default limits, less room for the JSON around the records.
_MOST_BYTES = 60 * MIB
_FOR_READING = (
    "DecimalSeparator",
    "ThousandsSeparator",
    "Currency",
    "OnBlank",
    "Formats",
    "KeyFields",
    "VersionField",
    "References",
    "Strict",
)


class _Encoded(NamedTuple):
    entity: str
    place: str | None
    text: bytes


class _Read(NamedTuple):
    """All of a push, in parts that a request can hold. `counts` are by entity."""

    parts: Spool[list[_Encoded]]
    counts: Counter[str]
    rejected: list[Rejection]


class Remote:
    def __init__(self, url: str, api_key: str | None, system: str) -> None:
        self._client, self._name, self._system = Client(url, api_key), system, path_of(system)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def other_runs(self) -> OtherRuns | None:
        return OtherRuns(self._client, self._name, await self.options())

    async def options(self) -> Callable[[str], AdapterOptions]:
        """The server's, by entity, as far as reading a file depends on them."""
        entities = client.read(await self._client.send("GET", f"{self._system}/entities"), Page[EntityView]).items
        systems = client.read(await self._client.send("GET", "/v1/systems"), Page[SystemView]).items
        shown = {view.entity: view.options for view in entities}
        others = next(view.options for view in systems if view.system == self._name)
        return lambda entity: AdapterOptions.model_validate(
            {name: value for name, value in shown.get(entity, others).items() if name in _FOR_READING}
        )

    async def post(self, submission: Submission) -> Accepted:
        read, parameters = await self._read_all(submission), _parameters(submission)
        if submission.snapshot is None:
            return await self._post_each(((part, parameters) for part in read.parts.chunks()), read.rejected)
        if len(read.parts) <= 1:
            return await self._post_whole(submission, read, parameters)
        return await self._post_snapshot_in_parts(submission.snapshot, read, parameters)

    async def preview(self, submission: Submission, request: RunRequest) -> Accepted:
        read = await self._read_all(submission)
        if len(read.parts) > 1:
            raise CommandError(f"A dry run through --server takes {_MOST_RECORDS:,} records. Try it without --server.")
        asked = {"dry_run": True, "force": request.force, "allow_deletes": request.allow_deletes}
        answer = await self._post_whole(submission, read, _parameters(submission) | asked)
        return replace(answer, rejected=[*read.rejected, *answer.rejected])

    async def _post_whole(self, submission: Submission, read: _Read, parameters: dict[str, Any]) -> Accepted:
        if snapshot := submission.snapshot:
            parameters = parameters | {"snapshot": True, "allow_deletes": snapshot.allow_deletes}
        if read.counts or not snapshot:
            return await self._post(next(read.parts.chunks(), []), parameters)
        # A comprehension without records names no entity.
        paths = (f"{self._entity(name)}/records" for name in sorted(snapshot.entities or ()))
        return _added(
            [
                client.read(await self._client.send("POST", path, b"[]", parameters | {"expect": 0}), Accepted)
                for path in paths
            ]
        )

    async def _post_snapshot_in_parts(
        self, snapshot: SnapshotUpload, read: _Read, parameters: dict[str, Any]
    ) -> Accepted:
        ids = {
            name: client.read(await self._client.send("POST", f"{self._entity(name)}/snapshots"), OpenSnapshot).id
            for name in read.counts
        }
        requests = (
            (records, parameters | {"snapshot": ids[name]})
            for part in read.parts.chunks()
            for name, records in _by_entity(part).items()
        )
        answers = [await self._post_each(requests, [])]
        for name, count in read.counts.items():
            path, closing = f"{self._entity(name)}/snapshots/{ids[name]}/close", {"expect": count}
            answers.append(
                client.read(
                    await self._client.send("POST", path, None, closing | {"allow_deletes": snapshot.allow_deletes}),
                    Accepted,
                )
            )
        return _added(answers)

    async def _post_each(
        self, requests: Iterable[tuple[list[_Encoded], dict[str, Any]]], rejected: list[Rejection]
    ) -> Accepted:
        total = Accepted(0, rejected)
        for records, parameters in requests:
            try:
                total = _added([total, await self._post(records, parameters)])
            except (IngestRefused, CommandError) as refusal:
                if total.accepted:
                    raise CommandError(
                        f"The first {total.accepted:,} records are buffered. Of the next part: {refusal}"
                    ) from None
                raise
        return total

    def _entity(self, name: str) -> str:
        return path_of(self._name, name)

    async def run(self, request: RunRequest) -> tuple[RunView, list[ProblemGroup]]:
        return await self._client.run(self._name, request)

    async def buffered(self, names: Collection[str]) -> int:
        views = client.read(await self._client.send("GET", f"{self._system}/entities"), Page[EntityView]).items
        return sum(view.pending + view.waiting + view.failed for view in views if view.entity in names)

    async def _read_all(self, submission: Submission) -> _Read:
        """All files are read before anything is sent, so that an unreadable row stops the whole push."""
        read = _Read(Spool(list[_Encoded]), Counter(), [])
        for part in batches(_encoded(submission, read.rejected), _MOST_RECORDS, _MOST_BYTES, lambda one: len(one.text)):
            read.parts.add(part)
            read.counts.update(one.entity for one in part)
        if read.rejected and not submission.partial:
            raise IngestRefused.of(read.rejected)
        if submission.recordless_warnings():
            options_for = await self.options()
            submission.refuse_recordless(lambda entity: options_for(entity).strict)
        if submission.snapshot:
            submission.snapshot.check(sorted(submission.snapshot.entities or ()), read.counts)
        return read

    async def _post(self, records: list[_Encoded], params: dict[str, Any]) -> Accepted:
        by_entity = _by_entity(records)
        body = encode({entity: [msgspec.Raw(one.text) for one in some] for entity, some in by_entity.items()})
        response = await self._client.send("POST", f"{self._system}/comprehensions", body, params)
        sent = [one for some in by_entity.values() for one in some]
        listed = response.json().get("rejected", []) if "json" in response.headers.get("content-type", "") else []
        rejected = [replace(Rejection(**one), place=sent[one["index"]].place) for one in listed]
        if rejected and response.is_error:
            raise IngestRefused.of(rejected)
        return replace(client.read(response, Accepted), rejected=rejected)


def _parameters(submission: Submission) -> dict[str, Any]:
    return {"partial": submission.partial} | ({"strict": True} if submission.strict else {})


def _encoded(submission: Submission, rejected: list[Rejection]) -> Iterator[_Encoded]:
    for one in submission.incoming:
        problem = one.problem
        if problem is None:
            try:
                yield _Encoded(
                    storable(one.entity), str(one.place) if one.place else None, encode(with_origin_field(one))
                )
                continue
            except UnicodeEncodeError:
                problem = half_a_character().problem
        rejected.append(Rejection.of(one, problem))


def _by_entity(records: Iterable[_Encoded]) -> dict[str, list[_Encoded]]:
    found: dict[str, list[_Encoded]] = {}
    for one in records:
        found.setdefault(one.entity, []).append(one)
    return found


def _added(answers: list[Accepted]) -> Accepted:
    """The answers to several requests, as one."""

    def total(counts: Iterable[int | None]) -> int | None:
        return sum(given) if (given := [count for count in counts if count is not None]) else None

    return replace(
        answers[-1],
        accepted=sum(one.accepted for one in answers),
        rejected=[rejection for one in answers for rejection in one.rejected],
        warnings=combined([warning for one in answers for warning in one.warnings or ()], ()),
        stale=total(one.stale for one in answers),
        removed=total(one.removed for one in answers),
        held=total(one.held for one in answers),
    )
