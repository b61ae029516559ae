"""How a key's row differs from what we delivered."""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace

from app.delivery.model import remembering
from app.meadow.reads import GuidLookup, MeadowRow
from app.records.codes import Code
from app.records.fields import plain_name
from app.records.identity.keys import addressed_guid
from app.records.jsonio import Record
from app.records.kept import Kept
from app.records.problems import Parent, Problem, quoted
from app.records.schema import Schema
from app.records.values.matching import MatchRules
from app.records.values.stored_values import is_stored_as
from app.store.keys.guid_map import Drift, Entry

_REMEDY = "Run a repair, or post the record again."
_DESCRIPTIONS: dict[Drift, str] = {
    "row_gone": f"is gone from Meadow. {_REMEDY}",
    "row_deleted": f"was deleted in Meadow. {_REMEDY}",
    "row_restored": "was deleted by us, and is live in Meadow. Run a repair, or post the delete again.",
    "row_edited": f"has changed since its delivery. {_REMEDY}",
}


@dataclass(frozen=True)
class Parents:
    """`ids` has those with a row in Meadow. `deleted` are those that we deleted, and of which no row is left."""

    ids: Mapping[Parent, int]
    deleted: Set[Parent]


@dataclass(frozen=True)
class Comparison:
    """`seen` is the entry as it should be stored now, and `wanted` the kept values with the parents' present IDs."""

    entry: Entry
    seen: Entry
    kept: Kept | None
    wanted: Record
    missing_parents: Mapping[str, Parent]
    problems: list[Problem]

    @property
    def has_record(self) -> bool:
        return bool(self.kept and self.kept.record)


def described(entry: Entry) -> Problem | None:
    """Describe the drift that is noted in the entry."""
    if not entry.drift:
        return None
    return Problem(Code(entry.drift), f"The row {quoted(entry.guid)} {_DESCRIPTIONS[entry.drift]}")


def as_mended(problem: Problem) -> Problem:
    """The repair that mends a difference reports it as a warning, without the remedy."""
    detail = problem.detail.rpartition(" Run a repair, or")[0] or problem.detail
    return replace(problem, detail=detail, severity="warning")


def compare(
    schema: Schema, rules: MatchRules, entry: Entry, lookup: GuidLookup, kept: Kept | None, parents: Parents
) -> Comparison:
    row = lookup.best(entry.id)
    if entry.is_matched and len(lookup.rows) > 1 and row and row.id != entry.id:  # No telling which was the key's.
        row, lookup = None, GuidLookup()
    if kept and row and rules.writable is not None and not entry.is_new:
        kept = kept.without(kept.values.keys() - rules.writable)
    seen = remembering.after_lookup(entry, row)
    wanted, missing = _wanted(schema, kept or Kept(), row, parents)
    edits = list(_edits(schema, kept, wanted, missing, row)) if kept and row and not row.deleted else []
    # With no record to compare, only the row's UpdateDate can tell of an edit.
    is_restamped = bool(row and entry.hash and entry.stamp and row.stamp != entry.stamp)
    is_in_doubt = not (kept and kept.record) and (is_restamped or seen.drift is not None)
    seen = remembering.after_comparison(seen, is_edited=bool(edits) or is_in_doubt)
    problems = list(_identity_problems(entry, seen, lookup))
    if seen.drift == "row_edited" and edits:
        problems += edits
    elif noted := described(seen):
        problems.append(noted)
    return Comparison(entry, seen, kept, wanted, missing, problems)


def with_whole_texts(schema: Schema, kept: Kept) -> Kept:
    """Text that was cut for its column is wanted whole once the column is wider."""
    whole = {}
    for name, posted in kept.record.items():
        column = schema.columns.get(plain_name(name))
        if column and column.kind == "text" and isinstance(posted, str) and (sent := kept.values.get(column.name)):
            is_cut = posted.startswith(sent) and posted[len(sent) : column.size].strip()
            whole[column.name] = posted[: column.size] if is_cut else sent
    return kept.with_values(whole, {})


def _wanted(schema: Schema, kept: Kept, row: MeadowRow | None, parents: Parents) -> tuple[Record, dict[str, Parent]]:
    writable, missing = schema.writable, {}
    wanted = {column: value for column, value in kept.values.items() if column in writable}
    for column, parent in kept.links.items():
        if column not in writable:
            continue
        if parent in parents.ids:
            wanted[column] = parents.ids[parent]
        elif parent not in parents.deleted:
            wanted[column], missing[column] = 0, parent
        elif row is None or (row.values or {}).get(column) != wanted[column]:  # Its ID may be another row's by now.
            wanted[column] = 0
    return wanted, missing


def _edits(
    schema: Schema, kept: Kept, wanted: Record, missing: Mapping[str, Parent], row: MeadowRow
) -> Iterator[Problem]:
    stored, writable, subject = row.values or {}, schema.writable, f"In the row {quoted(row.guid)},"
    for column, value in wanted.items():
        if column not in stored:  # Meadow does not show it to us.
            continue
        found = f"{subject} {column} is {quoted(stored[column])}"
        if parent := missing.get(column):
            detail = f"{found}, and its parent, {named(parent)}, is gone from Meadow."
            yield Problem(Code.LINK_BROKEN, f"{detail} Run a repair, or post the parent again.", column, parent=parent)
        elif is_stored_as(writable[column], value, stored[column]):
            continue
        elif column in kept.links:
            detail = f"{found}, and its parent, {named(kept.links[column])}, has the ID {value}."
            yield Problem(Code.LINK_BROKEN, f"{detail} {_REMEDY}", column)
        else:
            yield Problem(Code.ROW_EDITED, f"{found}, and our record has {quoted(value)}. {_REMEDY}", column)


def _identity_problems(entry: Entry, seen: Entry, lookup: GuidLookup) -> Iterator[Problem]:
    live = sorted(found.id for found in lookup.rows if not found.deleted)
    row = f"The row {quoted(entry.guid)}"
    if len(live) > 1:
        detail = f"{row} is in Meadow {len(live)} times, with IDs {quoted(live)}."
        yield Problem(Code.DUPLICATE_GUID, f"{detail} The map uses {seen.id}; remove the others.")
    elif entry.id and seen.id and seen.id != entry.id:
        detail = f"{row} has ID {seen.id} in Meadow, not {entry.id}. Its children follow in the next run."
        yield Problem(Code.ID_CHANGED, detail)


def named(parent: Parent) -> str:
    guid = addressed_guid(parent.key)
    return f"{parent.entity} with GUID {quoted(guid)}" if guid else f"{parent.entity} {quoted(parent.key)}"
