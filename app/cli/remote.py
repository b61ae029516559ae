"""Runs through a Meadow Bridge that is already serving."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from app.api.http.replies import Page
from app.api.routes.intake.ingest import OpenSnapshot
from app.api.routes.systems import EntityView, SystemView
from app.api.views import Accepted, RunView
from app.cli.client import Client, path_of, read
from app.cli.display import CommandError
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

_MOST_RECORDS = 100_000  # These are the server's default limits, less room for the JSON around the records.
_MOST_BYTES = 60 * MIB
_FOR_READING = (
    "DecimalSeparator",
    "ThousandsSeparator",
    "Currency",
    "DateFormat",
    "TimeZone",
    "OnBlank",
    "NullValues",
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


class _Push(NamedTuple):
    """A push is read into parts that a request can hold. `counts` are by entity."""

    parts: Spool[list[_Encoded]]
    counts: Counter[str]
    rejected: list[Rejection]


class Remote:
    def __init__(self, client: Client, system: str) -> None:
        self.client, self._name, self._system = client, system, path_of(system)

    async def options(self) -> Callable[[str], AdapterOptions]:
        """Of the server's options, only those that affect the reading of a file are taken."""
        shown = {view.entity: view.options for view in await self._entities()}
        systems = (await self.client.get("/v1/systems", Page[SystemView])).items
        others = next(view.options for view in systems if view.system == self._name)
        return lambda entity: AdapterOptions.model_validate(
            {
                name: value
                for name, value in shown.get(entity, others).items()
                if name in _FOR_READING and (name, value) != ("DecimalSeparator", ".")
            }
        )

    async def post(self, submission: Submission) -> Accepted:
        push, parameters = await self._read_all(submission), _parameters(submission)
        if submission.snapshot is None:
            return await self._post_each(((part, parameters) for part in push.parts.chunks()), push.rejected)
        if len(push.parts) <= 1 and not submission.snapshot.is_of_some:
            return await self._post_whole(submission, push, parameters)
        return await self._post_snapshot_in_parts(submission.snapshot, push, parameters)

    async def preview(self, submission: Submission, request: RunRequest) -> Accepted:
        push = await self._read_all(submission)
        if len(push.parts) > 1:
            raise CommandError(f"A dry run through --server takes {_MOST_RECORDS:,} records. Try it without --server.")
        if submission.snapshot and submission.snapshot.is_of_some:
            raise CommandError("A dry run through --server cannot take a snapshot of some streams. Try it without.")
        asked = {"dry_run": True, "force": request.force}
        answer = await self._post_whole(submission, push, _parameters(submission) | asked)
        return replace(answer, rejected=[*push.rejected, *answer.rejected])

    async def _post_whole(self, submission: Submission, push: _Push, parameters: dict[str, Any]) -> Accepted:
        if snapshot := submission.snapshot:
            parameters = (
                parameters | {"snapshot": True} | ({} if snapshot.expect is None else {"expect": push.counts.total()})
            )
        if push.counts or not snapshot:
            return await self._post(next(push.parts.chunks(), []), parameters)
        # A comprehension without records names no entity.
        paths = (f"{path_of(self._name, name)}/records" for name in sorted(snapshot.entities or ()))
        parameters = parameters | {"expect": 0}
        return _added([await self.client.call("POST", path, Accepted, parameters, b"[]") for path in paths])

    async def _post_snapshot_in_parts(
        self, snapshot: SnapshotUpload, push: _Push, parameters: dict[str, Any]
    ) -> Accepted:
        covered = {name: count for name, count in push.counts.items() if name in (snapshot.entities or ())}
        paths = {name: f"{path_of(self._name, name)}/snapshots" for name in covered}
        ids = {name: (await self.client.call("POST", path, OpenSnapshot)).id for name, path in paths.items()}
        requests = (
            (records, parameters | {"snapshot": ids.get(name, False)})
            for part in push.parts.chunks()
            for name, records in _by_entity(part).items()
        )
        answers = [await self._post_each(requests, [])]
        for name, count in covered.items():
            closing = {name: value for name, value in parameters.items() if name == "allow"}
            closing |= {} if snapshot.expect is None else {"expect": count}
            answers.append(await self.client.call("POST", f"{paths[name]}/{ids[name]}/close", Accepted, closing))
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

    async def run(self, request: RunRequest) -> tuple[RunView, list[ProblemGroup]]:
        return await self.client.run(self._name, request)

    async def buffered(self, names: Collection[str]) -> int:
        views = await self._entities()
        return sum(view.pending + view.waiting + view.failed for view in views if view.entity in names)

    async def entities_with_keys(self) -> set[str]:
        views = await self._entities()
        return {view.entity for view in views if view.mapped + view.pending + view.waiting + view.failed}

    async def _entities(self) -> list[EntityView]:
        return (await self.client.get(f"{self._system}/entities", Page[EntityView])).items

    async def _read_all(self, submission: Submission) -> _Push:
        """All files are read before anything is sent, so that an unreadable row stops the whole push."""
        push = _Push(Spool(list[_Encoded]), Counter(), [])
        records = _encoded(submission, push.rejected)
        for part in batches(records, _MOST_RECORDS, _MOST_BYTES, lambda record: len(record.text)):
            push.parts.add(part)
            push.counts.update(record.entity for record in part)
        if push.rejected and not submission.partial:
            raise IngestRefused.of(push.rejected)
        if submission.recordless_warnings():
            options_for = await self.options()
            submission.refuse_recordless(lambda entity: options_for(entity).strict)
        if submission.snapshot:
            submission.snapshot.check(sorted(submission.snapshot.entities or ()), push.counts)
        return push

    async def _post(self, records: list[_Encoded], params: dict[str, Any]) -> Accepted:
        by_entity = _by_entity(records)
        body = encode({entity: [msgspec.Raw(record.text) for record in group] for entity, group in by_entity.items()})
        response = await self.client.send("POST", f"{self._system}/comprehensions", body, params)
        sent = [record for group in by_entity.values() for record in group]
        listed = response.json().get("rejected", []) if "json" in response.headers.get("content-type", "") else []
        rejected = [replace(Rejection(**rejection), place=sent[rejection["index"]].place) for rejection in listed]
        if rejected and response.is_error:
            raise IngestRefused.of(rejected)
        return replace(read(response, Accepted), rejected=rejected)


def _parameters(submission: Submission) -> dict[str, Any]:
    given = {"partial": submission.partial, "strict": submission.strict, "allow": sorted(submission.allowed)}
    return {name: value for name, value in given.items() if value}


def _encoded(submission: Submission, rejected: list[Rejection]) -> Iterator[_Encoded]:
    for record in submission.incoming:
        if record.problem is not None:
            rejected.append(Rejection.of(record, record.problem))
            continue
        place = str(record.place) if record.place else None
        try:
            yield _Encoded(storable(record.entity), place, encode(with_origin_field(record)))
        except UnicodeEncodeError:
            rejected.append(Rejection.of(record, half_a_character().problem))


def _by_entity(records: Iterable[_Encoded]) -> dict[str, list[_Encoded]]:
    found: dict[str, list[_Encoded]] = {}
    for record in records:
        found.setdefault(record.entity, []).append(record)
    return found


def _added(answers: list[Accepted]) -> Accepted:
    def total(counts: Iterable[int | None]) -> int | None:
        return sum(given) if (given := [count for count in counts if count is not None]) else None

    return replace(
        answers[-1],
        accepted=sum(answer.accepted for answer in answers),
        rejected=[rejection for answer in answers for rejection in answer.rejected],
        warnings=combined([warning for answer in answers for warning in answer.warnings or ()], ()),
        stale=total(answer.stale for answer in answers),
        removed=total(answer.removed for answer in answers),
        held=total(answer.held for answer in answers),
    )
