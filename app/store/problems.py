"""What went wrong in a run: every error, and of warnings the count and the first of each kind."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection, delete, select

from app.records.jsonio import decode, to_text
from app.records.problems import Problem, Severity, storable
from app.store import bulk
from app.store.tables import problem_groups, problems

WARNINGS_KEPT = 100
_EXAMPLES = 3
_LONGEST_FIELD = 200
_KIND = ("run_id", "entity", "severity", "code", "field")


@dataclass(frozen=True)
class RunProblem:
    id: int
    entity: str
    key: str | None
    severity: Severity
    code: str
    field: str | None
    detail: str


@dataclass(frozen=True)
class Example:
    key: str | None
    detail: str


@dataclass(frozen=True)
class ProblemGroup:
    entity: str
    severity: Severity
    code: str
    field: str | None
    count: int
    examples: list[Example]


def add(connection: Connection, run_id: str, entity: str, found: Iterable[tuple[str | None, Problem]]) -> None:
    by_kind: defaultdict[tuple[str, str, str], list[tuple[str | None, str]]] = defaultdict(list)
    for key, problem in found:
        by_kind[problem.severity, problem.code, storable(problem.field or "")[:_LONGEST_FIELD]].append(
            (key, problem.detail)
        )
    if not by_kind:
        return
    ours = select(problem_groups).where(problem_groups.c.run_id == run_id, problem_groups.c.entity == entity)
    known = {(row.severity, row.code, row.field): row._mapping for row in connection.execute(ours)}
    groups, rows = [], []
    for kind, cases in by_kind.items():
        severity, code, field = kind
        seen, examples = (known[kind]["count"], decode(known[kind]["examples"])) if kind in known else (0, [])
        kept = cases if severity == "error" else cases[: max(0, WARNINGS_KEPT - seen)]
        kept = [(key, storable(detail)) for key, detail in kept]
        groups.append((run_id, entity, *kind, seen + len(cases), to_text([*examples, *kept[:_EXAMPLES]][:_EXAMPLES])))
        rows += [(run_id, entity, severity, code, field or None, *case) for case in kept]
    bulk.upsert(connection, problem_groups, (*_KIND, "count", "examples"), groups, replace=("count", "examples"))
    bulk.upsert(connection, problems, (*_KIND, "key", "detail"), rows)


def page(connection: Connection, /, run_id: str, after: int, limit: int, **equal: str | None) -> list[RunProblem]:
    filters = [problems.c[name] == value for name, value in equal.items() if value is not None]
    wanted = select(problems).where(problems.c.run_id == run_id, problems.c.id > after, *filters)
    rows = connection.execute(wanted.order_by(problems.c.id).limit(limit))
    return [RunProblem(row.id, row.entity, row.key, row.severity, row.code, row.field, row.detail) for row in rows]


def groups(connection: Connection, run_id: str) -> list[ProblemGroup]:
    rows = connection.execute(select(problem_groups).where(problem_groups.c.run_id == run_id))
    found = [
        ProblemGroup(entity, severity, code, field or None, count, [Example(*case) for case in decode(examples)])
        for _, entity, severity, code, field, count, examples in rows
    ]
    return sorted(found, key=lambda group: (group.severity, -group.count))


def clear(connection: Connection, run_id: str) -> None:
    for table in (problems, problem_groups):
        connection.execute(delete(table).where(table.c.run_id == run_id))
