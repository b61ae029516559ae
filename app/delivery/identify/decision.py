"""Each record gets its key's row, or a free GUID for a new one."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field

from msgspec.structs import replace

from app.delivery.identify import replaced_writes
from app.delivery.identify.blanks import Written, spared_columns
from app.delivery.identify.match_choice import looks_for_row, no_match, replaces_deleted_row, taken_by_other
from app.delivery.identify.returning_rows import Located
from app.delivery.identify.row_warnings import MENDED, row_warnings
from app.delivery.locate.finder import Location, Match
from app.delivery.locate.guid_choice import new_guid, row_of
from app.delivery.locate.owners import Owners
from app.delivery.model import remembering
from app.delivery.model.options import Target
from app.delivery.model.values import Marshaled, Outcome, Result, Taken, Write
from app.delivery.prepare.delete_guard import DeleteGuard
from app.meadow.reads import MeadowRow
from app.records.codes import Code
from app.records.identity.keys import ADDRESS_MARK, addressed_guid
from app.records.jsonio import Record, decode
from app.records.problems import BadRecord, Parent, Problem, quoted, warning
from app.store.keys.guid_map import BOUND, Entry
from app.store.keys.holders import Holder
from app.store.tables import Tie

_NO_MATCH = Match()


@dataclass(frozen=True)
class Identified:
    """`rowless` have no row, and come back once they have looked for one."""

    writes: list[Write] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    rowless: list[Located] = field(default_factory=list)


def identify(
    located: Sequence[Located], target: Target, owners: Owners, guard: DeleteGuard, written: Mapping[str, Written]
) -> Identified:
    """Each GUID that is chosen goes into `owners`, so that no later record gets it too."""
    identified = Identified()
    for record, location in located:
        taken, row = record.taken, row_of(location, owners)
        if location.match is None and looks_for_row(taken, row, target.rules):
            identified.rowless.append((record, location))
            continue
        match = location.match or _NO_MATCH
        if row and not replaces_deleted_row(taken.key, row, match, owners):
            match = _NO_MATCH
        row = match.row or row
        if result := _without_write(record, location, row, match, target, owners):
            identified.results.append(result)
        elif taken.is_delete and (objection := guard.objection(taken)):
            identified.results.append(target.held(taken, [objection]))
        else:
            try:
                identified.writes.append(_write(record, location, row, match, target, owners, written.get(taken.key)))
            except BadRecord as bad:
                identified.results.append(taken.failed(bad))
    return identified


def columns_before(records: Iterable[Marshaled], target: Target) -> set[str]:
    """The lookup must read these columns, so that the history has what they held."""
    schema, columns = target.finder.schema, set[str]()
    if target.options.request.dry_run:  # It must work out the values by which a row can be found after a write.
        columns.update(column.name for columns in target.match_column_sets for column in columns)
    for record in records if target.options.keeps_before else ():
        columns.update(schema.writable if record.taken.is_delete and not schema.soft_deletes else record.values)
        columns.update(replaced_writes.columns_in_doubt(record, schema))
    return columns


def _without_write(
    record: Marshaled, location: Location, row: MeadowRow | None, match: Match, target: Target, owners: Owners
) -> Result | None:
    taken, entry, rules = record.taken, record.taken.entry, target.rules
    if match.problem:
        return target.held(taken, [match.problem]) if match.problem.code.is_doubt else taken.held_up(match.problem)
    matched_by = match.by or (entry and entry.matched_by)
    if row and matched_by and location.by_guid and (problem := taken_by_other(taken.key, row, owners, matched_by)):
        return taken.result("unchanged") if taken.is_delete else taken.result("failed", problem)
    if row is None or row.deleted:
        if taken.is_delete:
            return _needless_delete(record, None if match.row else row, target)
        if _may_create(taken, target):
            return None
        seen = remembering.after_lookup(entry, row) if entry and not (match.row or entry.restoring) else None
        return taken.held_up(_no_row(taken, row, match, target), seen)
    if rules.writable is not None and entry and entry.is_live and not (entry.is_unconfirmed or match.row):
        has_nothing_to_send = not (taken.is_delete or entry.id != row.id or rules.writable_part(record.values))
        return taken.result("unchanged") if taken.is_buffered and has_nothing_to_send else None
    return None


def _write(
    record: Marshaled,
    location: Location,
    row: MeadowRow | None,
    match: Match,
    target: Target,
    owners: Owners,
    written: Written | None,
) -> Write:
    taken, known, rule = record.taken, record.taken.entry, target.finder.rule
    matched_by: str | None
    if row is None and rule.composite and taken.row_guid and not (known and known.id):
        # A composite key's own GUID is a hash that no sender could refer to, so its row gets the one that is given.
        matched_by = f"_GUID{target.entity.name}"
        if problem := taken_by_other(taken.key, MeadowRow(0, taken.row_guid, deleted=False), owners, matched_by):
            raise BadRecord.of(problem)
        guid = new_guid(rule, Location(ADDRESS_MARK + taken.row_guid, None, None, match.by_guid), owners)
    else:
        guid = row.guid if row else new_guid(rule, location, owners)
        matched_by = match.by or (known.matched_by if known and known.guid == guid else None)
    found = location if row is location.row else replace(location, row=row)
    warnings = tuple(row_warnings(found, guid, taken, match))
    if warnings:
        taken.refuse_if_strict(problem for problem in warnings if problem.code not in MENDED)
    if match.row:  # Nothing that was known of another row holds for this one.
        known = Entry(taken.key, guid, run_id=known and known.run_id)
    is_patch = bool(known and known.is_new and known.id)  # It adds a link to the row that this record has just made.
    is_limited = row and not is_patch and (taken.is_buffered or match.row)
    writable: Set[str] | None = target.rules.writable if is_limited else None
    if row and record.blanks and not is_patch:
        filled = None if match.row else written
        spared = spared_columns(record, filled, is_matched=bool(matched_by), is_forced=target.options.sends_unchanged)
        writable = (record.values.keys() if writable is None else writable) - spared
    record = record.within(writable)
    if record.from_kept and (match.row or (row and not row.deleted)):  # Those were meant for another row.
        record = replace(record, from_kept={})
    elif record.from_kept:
        record = replace(record, values=record.from_kept | record.values)
    before = _values_before(record, row, target) if row and target.options.keeps_before else None
    entry = remembering.before_write(known, taken, guid, row, before)
    if matched_by != entry.matched_by or match.digest:
        entry = entry._replace(matched_by=matched_by, match_digest=None if row else match.digest)
    if (tie := _tie(entry, taken.entry, row)) != entry.tie:
        entry = entry._replace(tie=tie)
    if (location.by_guid or match.row) and owners.entity_id is not None:
        owners.add(Holder(owners.entity_id, taken.key, guid, tie))
    problem_if_gone = None if _may_create(taken, target) else _no_row(taken, row, match, target)
    if landed := replaced_writes.landed_values(record, row, target.finder.schema):
        warnings += (replaced_writes.warning_of(landed),)
    return Write(record, entry, found, warnings, writable, problem_if_gone, landed or None)


def _tie(entry: Entry, known: Entry | None, row: MeadowRow | None) -> Tie:
    """An address counts as having created its row only once that is confirmed, since anyone may make the same GUID."""
    if entry.matched_by:
        return "bound" if entry.matched_by == BOUND else "matched"
    if known and known.guid == entry.guid:
        return known.tie
    if addressed_guid(entry.key) is not None:
        return "addressed"
    return "adopted" if row else "created"


def _may_create(taken: Taken, target: Target) -> bool:
    undoes_own_delete = bool(taken.reverted) and not (taken.entry and taken.entry.deleted_by_other)
    return target.rules.creates or undoes_own_delete or taken.is_delete


def _no_row(taken: Taken, row: MeadowRow | None, match: Match, target: Target) -> Problem:
    entity, had_row = target.entity, taken.entry and (taken.entry.id or taken.entry.drift or taken.entry.deleted)
    guid = row.guid if row else taken.entry.guid if taken.entry and had_row else addressed_guid(taken.key)
    by_guid = Parent(entity.system, entity.name, ADDRESS_MARK + guid) if guid else None
    if row is None and match.misses:
        cause = f"No row of {entity.name} {' or '.join(match.misses)}"
        return no_match(taken, target.rules, cause, match.awaited or by_guid)
    cause = f"The row {quoted(guid)} is deleted or gone" if guid else "The key has no row"
    return no_match(taken, target.rules, cause, by_guid)


def _values_before(record: Marshaled, row: MeadowRow, target: Target) -> Record:
    stored = row.values or {}
    if record.taken.is_delete and not target.finder.schema.soft_deletes:  # Nothing else will be left of the row.
        return stored | {"Deleted": 0}
    before = {column: stored[column] for column in record.values if column in stored}
    return before | {"Deleted": int(row.deleted)} if row.deleted or record.taken.is_delete else before


def _needless_delete(record: Marshaled, row: MeadowRow | None, target: Target) -> Result:
    taken, old = record.taken, record.taken.entry
    # If an earlier attempt sent this delete, it is what removed the row.
    was_ours = taken.sent and old is not None and (old.is_live or decode(old.before or "{}").get("Deleted") == 0)
    entry = remembering.after_needless_delete(old, row)
    landed = replaced_writes.landed_values(record, row, target.finder.schema)
    warnings = [*record.warnings, replaced_writes.warning_of(landed)] if landed else list(record.warnings)
    if old and old.is_live and row is None and not was_ours:
        detail = (
            f"The row {quoted(old.guid)}, which had the ID {old.id}, was not found in Meadow, so nothing was deleted."
        )
        warnings.append(warning(Code.ROW_GONE, f"{detail} If Meadow only hides it from our user, it is still live."))
    outcome: Outcome = "deleted" if was_ours or landed else "unchanged"
    return Result(taken, outcome, None, warnings, entry, record if entry else None, old, landed=landed)
