"""The shapes that several routes, and the command line, show."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from typing import Any, Self, TypeVar

from app.delivery.preview import Preview
from app.ingest.batch import IngestBatch
from app.ingest.outcomes import RecordResult
from app.ingest.refusals import Rejection
from app.ingest.submission import Submission
from app.mapping.reports import MappingWarning
from app.records.problems import Problem
from app.store.runs.problems import ProblemGroup
from app.store.runs.progress import Counts
from app.store.runs.runs import Run, RunKind, RunState

View = TypeVar("View")


def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def view_of(view: type[View], source: object, **given: object) -> View:
    """Each field of the dataclass `view` that is not `given` is the attribute of `source` that has its name."""
    names = (field.name for field in fields(view) if field.name not in given)  # type: ignore[arg-type]
    return view(**{name: getattr(source, name) for name in names}, **given)


@dataclass(frozen=True)
class WarningView:
    code: str
    field: str | None
    detail: str

    @classmethod
    def of(cls, problem: Problem) -> Self:
        return cls(problem.code, problem.field, problem.message)


@dataclass(frozen=True)
class RunEntity:
    """`samples` are payloads of a dry run. `advanced_at` is when the counts last moved."""

    entity: str
    counts: Counts
    started_at: datetime | None
    advanced_at: datetime | None
    samples: list[dict[str, Any]]


@dataclass(frozen=True)
class Requested:
    """What a run was started with. Posted to the system's runs, it starts the same again."""

    kind: RunKind
    entities: list[str] | None
    dry_run: bool
    force: bool
    retry_failed: bool
    allow: list[str]
    allow_deletes: bool
    retry_waiting: bool
    repair: bool
    run: str | None
    code: str | None
    field: str | None
    events: dict[str, Any] | None = None
    key: str | None = None


@dataclass(frozen=True)
class RunView:
    """`trouble` is why its requests to Meadow are not getting through just now, and `retries` counts the repeated ones.

    `in_flight` writes had left without a known outcome when it was cancelled or failed. They are among the `remaining`.
    `reverted_by` is the last revert that was started for it. `actor` is the name of the API key that started it,
    or `AutoRun`. A run that `passes` another delivers small posts between that one's pages.
    """

    id: str
    system: str
    kind: RunKind
    state: RunState
    dry_run: bool
    counts: Counts
    entities: list[RunEntity]
    error: str | None
    cancel_requested: bool
    created_at: datetime | None
    started_at: datetime | None
    finished_at: datetime | None
    request: Requested
    retries: int
    trouble: str | None
    in_flight: int
    reverted_by: str | None = None
    actor: str | None = None
    passes: str | None = None

    @classmethod
    def of(cls, run: Run) -> Self:
        entities = [
            RunEntity(step.entity, step.counts, moment(step.started_at), moment(step.advanced_at), step.samples)
            for step in run.entities
        ]
        moments = {name: moment(getattr(run, name)) for name in ("created_at", "started_at", "finished_at")}
        asked = Requested(**run.request.model_dump(mode="json"))
        return view_of(cls, run, kind=asked.kind, dry_run=asked.dry_run, request=asked, entities=entities, **moments)


@dataclass(frozen=True)
class Accepted:
    """`run` comes with `?run=true`, `results` with `wait`, and `problems` with `?dry_run=true`.

    `ignored` rows come with a mapping's Where, and `stale` records with versions. `removed` keys come with a snapshot
    or Within, and a dry run lists them by entity in `removed_keys`. `held` records and deletes need consent.
    """

    accepted: int
    rejected: Sequence[Rejection]
    run: RunView | None = None
    warnings: Sequence[MappingWarning] | None = None
    problems: Sequence[ProblemGroup] | None = None
    ignored: int | None = None
    stale: int | None = None
    removed: int | None = None
    held: int | None = None
    removed_keys: dict[str, list[str]] | None = None
    results: Sequence[RecordResult] | None = None

    @classmethod
    def of(cls, batch: IngestBatch, submission: Submission, run: RunView | None = None) -> Self:
        return cls(
            batch.accepted,
            batch.rejected,
            run,
            batch.warnings_with(submission.file_warnings()),
            ignored=submission.ignored(),
            stale=batch.stale,
            removed=batch.removal.count if batch.removal else None,
            held=batch.held or None,
        )

    @classmethod
    def of_preview(cls, previewed: Preview, submission: Submission) -> Self:
        answer, removal = cls.of(previewed.batch, submission, RunView.of(previewed.run)), previewed.batch.removal
        return replace(answer, problems=previewed.problems, removed_keys=removal.keys if removal else None)

    def stated(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if value is not None}
