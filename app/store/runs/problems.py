"""What went wrong in a run: all problems of undelivered records, and of other warnings the first of each kind.

A record that fails again has the same problem again. That is stored once, and each run lists ranges of problem IDs.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Table, delete, select, update

from app.records.codes import Code
from app.records.jsonio import decode, digest, encode, to_text
from app.records.problems import Problem, Severity, storable
from app.store.engine import bulk
from app.store.tables import problem_groups, problem_ranges, problems, runs

WARNINGS_KEPT = 100
FIELDS_KEPT = 100  # The problems of an entity's further fields share one group for each code.
_EXAMPLES = 3
_HELD = "held"  # This is stored as the severity of a group whose doubt has held its records.
_LONGEST_FIELD = 200
_KIND = ("run_id", "entity", "severity", "code", "field")
_STORED = (*_KIND[1:], "key", "detail", "outcome")
_BY_DIGESTS = select(problems.c.id).where(bulk.Among(problems.c.digest, "digests"))


@dataclass(frozen=True)
class RunProblem:
    """`outcome` is what the run made of the record, where it counted one."""

    id: int
    entity: str
    key: str | None
    severity: Severity
    code: str
    field: str | None
    detail: str
    outcome: str | None


@dataclass(frozen=True)
class Example:
    key: str | None
    detail: str


@dataclass(frozen=True)
class ProblemGroup:
    """A doubt that `is_held` has held records. Any other had consent."""

    entity: str
    severity: Severity
    code: str
    field: str | None
    count: int
    examples: list[Example]
    is_held: bool = False


def add(
    connection: Connection,
    run_id: str,
    entity: str,
    found: Iterable[tuple[str | None, Problem]],
    outcomes_by_key: Mapping[str | None, str] | None = None,
) -> None:
    if not (found := list(found)):
        return
    outcome_of = (outcomes_by_key or {}).get
    ours = select(problem_groups).where(problem_groups.c.run_id == run_id, problem_groups.c.entity == entity)
    known = {(row.severity, row.code, row.field): row._mapping for row in connection.execute(ours)}
    fields = {field for _, _, field in known}
    by_kind: defaultdict[tuple[str, str, str], list[tuple[str, str | None, str]]] = defaultdict(list)
    for key, problem in found:
        field = storable(problem.field or "")[:_LONGEST_FIELD]
        if len(fields) < FIELDS_KEPT:
            fields.add(field)
        severity = _HELD if problem.holds else problem.severity
        by_kind[severity, problem.code, field if field in fields else ""].append((field, key, problem.message))
    groups, rows = [], []
    for kind, cases in by_kind.items():
        severity, code, _ = kind
        seen, examples = (known[kind]["count"], decode(known[kind]["examples"])) if kind in known else (0, [])
        room = len(cases) if severity == "error" or code in (Code.MATCHED, Code.NOT_MATCHED) else WARNINGS_KEPT - seen
        kept = [case for at, case in enumerate(cases) if at < room or outcome_of(case[1]) == "waiting"]
        examples += [(key, storable(detail)) for _, key, detail in kept[:_EXAMPLES]]
        groups.append((run_id, entity, *kind, seen + len(cases), to_text(examples[:_EXAMPLES])))
        rows += [
            (entity, _shown(severity), code, field or None, key, storable(detail), outcome_of(key))
            for field, key, detail in kept
        ]
    bulk.upsert(connection, problem_groups, (*_KIND, "count", "examples"), groups, replace=("count", "examples"))
    if rows:
        ranges = [(run_id, *ends) for ends in _ranges(_stored_ids(connection, run_id, rows))]
        bulk.upsert(connection, problem_ranges, ("run_id", "first_id", "last_id"), ranges, replace=("last_id",))


def _stored_ids(connection: Connection, run_id: str, rows: Iterable[tuple[str | None, ...]]) -> list[int]:
    # Only runs that are pruned in order share a problem, and a system's last delivery outlives its later dry runs.
    scope = tuple(connection.execute(select(runs.c.system, runs.c.delivers).where(runs.c.id == run_id)).one())
    by_digest = {digest(encode([scope, row])): row for row in rows}
    digests = {"digests": to_text(list(by_digest))}
    repeated = update(problems).where(bulk.Among(problems.c.digest, "digests")).values(run_id=run_id)
    stored = set(connection.scalars(repeated.returning(problems.c.digest), digests))
    new = [(run_id, row_digest, *row) for row_digest, row in by_digest.items() if row_digest not in stored]
    bulk.upsert(connection, problems, ("run_id", "digest", *_STORED), new)
    return sorted(row.id for row in connection.execute(_BY_DIGESTS, digests))


def _ranges(ids: list[int]) -> list[tuple[int, int]]:
    known = set(ids)
    firsts = [number for number in ids if number - 1 not in known]
    lasts = [number for number in ids if number + 1 not in known]
    return list(zip(firsts, lasts, strict=True))


def page(connection: Connection, /, run_id: str, after: int, limit: int, **equal: str | None) -> list[RunProblem]:
    filters = [problems.c[name] == value for name, value in equal.items() if value is not None]
    wanted = select(*(problems.c[name] for name in RunProblem.__match_args__)).where(*filters).order_by(problems.c.id)
    ranges = select(problem_ranges.c.first_id, problem_ranges.c.last_id).order_by(problem_ranges.c.first_id)
    ranges = ranges.where(problem_ranges.c.run_id == run_id, problem_ranges.c.last_id > after)
    found: list[RunProblem] = []
    for first, last in connection.execute(ranges).all():
        within = problems.c.id.between(max(first, after + 1), last)
        found += (RunProblem(*row) for row in connection.execute(wanted.where(within).limit(limit - len(found))))
        if len(found) == limit:
            break
        after = max(after, last)  # Ranges overlap where a run had a problem twice.
    return found


def groups(connection: Connection, run_id: str) -> list[ProblemGroup]:
    rows = connection.execute(select(problem_groups).where(problem_groups.c.run_id == run_id))
    found = []
    for _, entity, severity, code, field, count, text in rows:
        examples = [Example(*case) for case in decode(text)]
        found.append(ProblemGroup(entity, _shown(severity), code, field or None, count, examples, severity == _HELD))
    return sorted(found, key=lambda group: (group.severity, not group.is_held, -group.count))


def _shown(severity: str) -> Severity:
    return "error" if severity == "error" else "warning"


def replace_details(connection: Connection, system: str, entity: str, keys: Sequence[str] | None, detail: str) -> None:
    """Replace the detail in all problems of those keys, or without `keys` in all of the entity's warnings."""

    def ours(table: Table) -> ColumnElement[bool]:
        of_entity = table.c.run_id.in_(select(runs.c.id).where(runs.c.system == system)) & (table.c.entity == entity)
        return of_entity & (table.c.severity != "error") if keys is None else of_entity

    theirs = problems.c.key.is_not(None) if keys is None else problems.c.key.in_(keys)
    connection.execute(update(problems).where(ours(problems), theirs).values(detail=detail, digest=None))
    changed = []
    for *kind, count, text in connection.execute(select(problem_groups).where(ours(problem_groups))):
        examples = [[key, detail if key and (keys is None or key in keys) else old] for key, old in decode(text)]
        if examples != decode(text):
            changed.append((*kind, count, to_text(examples)))
    bulk.upsert(connection, problem_groups, (*_KIND, "count", "examples"), changed, replace=("examples",))


def keys_with(connection: Connection, run_id: str, codes: Sequence[str]) -> set[tuple[str, str]]:
    """Return the entity and key of the run's errors, and of its problems with one of `codes`."""
    wanted = (problems.c.severity == "error") | problems.c.code.in_(codes)
    found = select(problems.c.entity, problems.c.key).where(problems.c.run_id == run_id, wanted)
    return {(entity, key) for entity, key in connection.execute(found)}


def clear(connection: Connection, run_id: str) -> None:
    for table in (problem_ranges, problem_groups):
        connection.execute(delete(table).where(table.c.run_id == run_id))
