"""A push reports its own records, also where an automatic run or another sender's took them before its own."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from app.api.http.replies import Page
from app.api.views import RunEntity, RunView
from app.cli.client import Client, run_path
from app.files.large_dict import LargeDict
from app.records.identity.keys import ADDRESS_MARK
from app.records.incoming import IncomingRecord
from app.records.jsonio import Record
from app.records.limits import Limits
from app.records.options import AdapterOptions
from app.records.problems import BadRecord
from app.records.validation import RecordValidator
from app.store.runs.problems import Example, ProblemGroup
from app.store.runs.progress import Counts


class OtherRuns:
    """The push's own run tries again what has failed or waits, so only what the others got through is added to it."""

    def __init__(self, client: Client, system: str, options_for: Callable[[str], AdapterOptions]) -> None:
        self._client, self._system, self._options_for = client, system, options_for
        self._validators: dict[str, RecordValidator] = {}
        self._keys, self._key_counts = LargeDict[bool](), Counter[str]()
        self._last_ended = ""
        self._outcomes: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._groups: dict[tuple[str, str, str, str | None], ProblemGroup] = {}

    async def begin(self) -> None:
        """This must be called before the records are posted."""
        async for run in self._deliveries():
            if run.finished_at and run.started_at:
                self._last_ended = run.id
                return

    def note(self, incoming: IncomingRecord) -> None:
        if (entity := incoming.entity) not in self._validators:
            self._validators[entity] = RecordValidator(entity, self._options_for(entity), Limits())
        with suppress(BadRecord):
            key = hash((entity, self._validators[entity].identity_of(incoming.record).key))
            self._key_counts[entity] += not self._keys.get(key, False)
            self._keys[key] = True

    async def added_to(
        self, own: RunView, groups: Sequence[ProblemGroup], *, removed_keys: bool
    ) -> tuple[RunView, list[ProblemGroup]]:
        """With `removed_keys`, the push has also made deletes of keys that it did not post."""
        entities = own.request.entities or ()
        unwritten: defaultdict[str, Counter[str]] = defaultdict(Counter)
        async for run in self._deliveries():
            for step in (step for step in run.entities if run.id != own.id and step.entity in entities):
                await self._add(run, step, removed_keys)
                unwritten[step.entity].update(unchanged=step.counts.unchanged, skipped=step.counts.skipped)
        steps = {step.entity: step for step in own.entities}
        for entity, outcomes in self._outcomes.items():
            step = steps.get(entity, RunEntity(entity, Counts(), None, None, []))
            for outcome, count in unwritten[entity].items():  # No list names these, so they are the rest of our keys.
                outcomes[outcome] = max(0, min(count, self._key_counts[entity] - step.counts.total - outcomes.total()))
            steps[entity] = replace(step, counts=step.counts + Counts(outcomes.total(), **outcomes))
        for group in groups:
            self._add_group(group)
        counts = sum((step.counts for step in steps.values()), Counts())
        return replace(own, entities=list(steps.values()), counts=counts), list(self._groups.values())

    async def _add(self, run: RunView, step: RunEntity, removed_keys: bool) -> None:
        entity, outcomes, warned = step.entity, self._outcomes[step.entity], set[str]()
        # Only the writes that the history shows to be another sender's are left out, since it may keep none.
        outcomes.update(created=step.counts.created, updated=step.counts.updated, deleted=step.counts.deleted)
        path, query = run_path(run.id), {"entity": entity}
        async for write in self._client.each_item(f"{path}/records", Page[Record], query):
            is_posted = any(self._is_posted(entity, key) for key in (write["key"], ADDRESS_MARK + write["guid"]))
            if not (is_posted or (removed_keys and write["outcome"] == "deleted")):
                outcomes[write["outcome"]] = max(0, outcomes[write["outcome"]] - 1)
            elif write["warnings"]:
                warned.add(write["key"])
                for warning in write["warnings"]:
                    self._add_warning(entity, write["key"], warning)
        async for problem in self._client.each_item(f"{path}/problems", Page[Record], query):
            is_through = problem["outcome"] not in (None, "failed", "waiting")
            if is_through and problem["key"] not in warned and self._is_posted(entity, problem["key"]):
                self._add_warning(entity, problem["key"], problem)

    def _is_posted(self, entity: str, key: str) -> bool:
        return self._keys.get(hash((entity, key)), False)

    def _add_warning(self, entity: str, key: str, warning: Record) -> None:
        example = Example(key, warning["detail"])
        self._add_group(ProblemGroup(entity, "warning", warning["code"], warning["field"], 1, [example]))

    def _add_group(self, group: ProblemGroup) -> None:
        earlier = self._groups.get(
            kind := (group.entity, "held" if group.is_held else group.severity, group.code, group.field)
        )
        self._groups[kind] = replace(earlier, count=earlier.count + group.count) if earlier else group

    async def _deliveries(self) -> AsyncIterator[RunView]:
        """The runs come newest first, back to the last that had ended before the push began."""
        query = {"system": self._system, "kind": "integrate"}
        async for run in self._client.each_item("/v1/runs", Page[RunView], query, limit=20):
            if run.id <= self._last_ended:
                return
            if not run.dry_run:
                yield run
