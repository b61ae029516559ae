"""The shapes that several routes, and the command line, show."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from app.delivery.preview import Preview
from app.ingest.batch import Rejection
from app.ingest.warnings import combined
from app.mapping import MappingWarning
from app.records.problems import Problem
from app.store.problems import ProblemGroup
from app.store.progress import Counts
from app.store.runs import Run, RunKind, RunRequest, RunState


def moment(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


@dataclass(frozen=True)
class WarningView:
    code: str
    field: str | None
    detail: str

    @classmethod
    def of(cls, problem: Problem) -> Self:
        return cls(problem.code, problem.field, problem.detail)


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
    allow_deletes: bool
    retry_waiting: bool = True
    repair: bool = False
    run: str | None = None

    @classmethod
    def of(cls, request: RunRequest) -> Self:
        return cls(**request.model_dump())


@dataclass(frozen=True)
class RunView:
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
    request: Requested | None = None  # Absent only from a server of the first release.

    @classmethod
    def of(cls, run: Run) -> Self:
        entities = [
            RunEntity(step.entity, step.counts, moment(step.started_at), moment(step.advanced_at), step.samples)
            for step in run.entities
        ]
        created_at, started_at, finished_at = map(moment, (run.created_at, run.started_at, run.finished_at))
        asked = run.request
        return cls(
            run.id,
            run.system,
            asked.kind,
            run.state,
            asked.dry_run,
            run.counts,
            entities,
            run.error,
            run.cancel_requested,
            created_at,
            started_at,
            finished_at,
            Requested.of(asked),
        )


@dataclass(frozen=True)
class Accepted:
    """`run` comes with `?run=true`, and `problems` with `?dry_run=true`."""

    accepted: int
    rejected: Sequence[Rejection]
    run: RunView | None = None
    warnings: Sequence[MappingWarning] | None = None
    problems: Sequence[ProblemGroup] | None = None

    @classmethod
    def of_preview(cls, previewed: Preview, file_warnings: Sequence[MappingWarning] = ()) -> Self:
        return cls(
            previewed.batch.accepted,
            previewed.batch.rejected,
            RunView.of(previewed.run),
            combined(file_warnings, previewed.batch.warnings),
            previewed.problems,
        )

    def stated(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if value is not None}
