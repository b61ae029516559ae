"""A run's entities: what it takes of each, and the counts so far."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import add

from sqlalchemy import Connection, bindparam, delete, func, insert, literal_column, select, update

from app.records.jsonio import Record, decode, to_text
from app.store.engine import bulk
from app.store.engine.clock import now
from app.store.tables import OUTCOMES, run_entities, runs


@dataclass(frozen=True)
class Counts:
    total: int = 0
    created: int = 0
    updated: int = 0
    unchanged: int = 0
    deleted: int = 0
    skipped: int = 0
    waiting: int = 0
    failed: int = 0
    remaining: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*map(add, vars(self).values(), vars(other).values()))


@dataclass(frozen=True)
class EntityProgress:
    entity: str
    counts: Counts
    high_water_mark: int = 0
    delete_budget: int | None = None
    cursor: str | None = None  # A run that does not take from the buffer resumes here.
    samples: list[Record] = field(default_factory=list)
    started_at: float | None = None
    advanced_at: float | None = None


_OF_RUNS = select(run_entities).where(bulk.Among(run_entities.c.run_id, "run_ids"))
_COUNT = (
    update(run_entities)
    .where(run_entities.c.run_id == bindparam("of_run"), run_entities.c.entity == bindparam("of_entity"))
    .values({name: run_entities.c[name] + bindparam(f"more_{name}") for name in OUTCOMES})
)
_INSERT = insert(run_entities)
_PLAIN_FIELDS = ("entity", "high_water_mark", "delete_budget", "cursor", "started_at", "advanced_at")
_DONE = sum((run_entities.c[name] for name in OUTCOMES[1:]), run_entities.c[OUTCOMES[0]] + 0)


def plan(connection: Connection, run_id: str, steps: Sequence[EntityProgress], first: int = 0) -> None:
    for position, step in enumerate(steps, first):
        plain = {name: getattr(step, name) for name in _PLAIN_FIELDS}
        counts = {name: getattr(step.counts, name) for name in ("total", *OUTCOMES)}
        connection.execute(_INSERT, {"run_id": run_id, "position": position, "samples": "[]", **plain, **counts})


def of_runs(connection: Connection, run_ids: list[str]) -> dict[str, list[EntityProgress]]:
    found: dict[str, list[EntityProgress]] = {}
    for row in sorted(connection.execute(_OF_RUNS, {"run_ids": to_text(run_ids)}), key=lambda row: row.position):
        outcomes = row[-len(OUTCOMES) :]
        total = max(row.total, sum(outcomes))  # A failed record that is posted again can join a run that left it out.
        counts = Counts(total, **dict(zip(OUTCOMES, outcomes, strict=True)), remaining=total - sum(outcomes))
        plain = {name: getattr(row, name) for name in _PLAIN_FIELDS}
        step = EntityProgress(counts=counts, samples=decode(row.samples), **plain)
        found.setdefault(row.run_id, []).append(step)
    return found


def start(connection: Connection, run_id: str, entity: str) -> None:
    change(connection, run_id, entity, started_at=func.coalesce(run_entities.c.started_at, now(connection)))


def count(connection: Connection, run_id: str, entity: str, outcomes: Counter[str]) -> None:
    more = {f"more_{name}": outcomes[name] for name in OUTCOMES}
    connection.execute(_COUNT, {"of_run": run_id, "of_entity": entity, "advanced_at": now(connection), **more})


def remove_samples(connection: Connection, system: str, entity: str) -> None:
    of_system = select(runs.c.system).where(runs.c.id == run_entities.c.run_id).scalar_subquery() == system
    with_samples = (run_entities.c.entity == entity) & (run_entities.c.samples != literal_column("'[]'"))
    connection.execute(update(run_entities).where(with_samples, of_system).values(samples="[]"))


def complete(connection: Connection, run_id: str) -> None:
    """Everything has been seen, so what did not turn up, such as a discarded record, is not part of the run."""
    connection.execute(update(run_entities).where(run_entities.c.run_id == run_id).values(total=_DONE))


def clear(connection: Connection, run_id: str) -> None:
    connection.execute(delete(run_entities).where(run_entities.c.run_id == run_id))


def change(connection: Connection, run_id: str, entity: str, **values: object) -> None:
    this = (run_entities.c.run_id == run_id) & (run_entities.c.entity == entity)
    connection.execute(update(run_entities).where(this).values(values))
