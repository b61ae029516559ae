"""Whether a key without a row looks for one, whether it may take what it found, and what follows if it has none."""

from collections.abc import Sequence

from app.delivery.locate.finder import Match
from app.delivery.locate.owners import Owners
from app.delivery.model.values import Taken
from app.meadow.reads import MeadowRow
from app.records.codes import Code
from app.records.identity.guids import GuidRule
from app.records.problems import Parent, Problem, quoted
from app.records.values.matching import MatchRules

_TAKEN_REMEDY = (
    "Correct one of the two records, or discard this one. If the source has only changed the key, post the old key "
    "with $mergedInto, and retry."
)


def looks_for_row(taken: Taken, own_row: MeadowRow | None, rules: MatchRules) -> bool:
    """A revert puts back the very row that it knows, and a repeated delete must not go on to a second one."""
    if own_row and (not own_row.deleted or taken.is_delete or (taken.entry and taken.entry.restoring)):
        return False
    had_row = taken.entry and (taken.entry.id or taken.entry.deleted or taken.entry.drift)
    if taken.reverted or (taken.is_delete and had_row):
        return False
    return bool(rules.columns or rules.system or taken.row_guid)


def replaces_deleted_row(key: str, own_row: MeadowRow, match: Match, owners: Owners) -> bool:
    """A free, live row that matches is better than a deleted one, whose restoring would duplicate it."""
    row = match.row
    return bool(own_row.deleted and row and not row.deleted and not taken_by_other(key, row, owners, match.by))


def goes_last(taken: Taken, match: Match, rule: GuidRule) -> bool:
    """A matched row may be meant for a record further back in the buffer, and then this one must go after those.

    After the map is forgotten, a record that once failed with `match_taken` must not win because it is now the oldest.
    """
    if not (match.row and match.is_by_values):
        return False
    has_our_prefix = bool(rule.prefix) and rule.prefix_match(match.row.guid) > 0
    return taken.was_tried or taken.is_delete or has_our_prefix


def first_of_each(matches: Sequence[Match]) -> list[bool]:
    """Of the records that would create rows with the same values, only the first may go in this round."""
    seen = {match.digest for match in matches if match.row and not match.is_by_values}
    may_go = []
    for match in matches:
        would_create = not (match.row or match.problem)
        may_go.append(not (would_create and match.digest and match.digest in seen))
        if would_create:
            seen.add(match.digest)
    return may_go


def taken_by_other(key: str, row: MeadowRow, owners: Owners, by: str | None) -> Problem | None:
    for other in owners.other_than(key, row.guid):
        if other.entity_id == owners.entity_id and other.guid == row.guid and not other.is_address:
            subject = f"the row with ID {row.id}" if row.id > 0 else "a new row of this run"
            detail = f"By {by}, this is {subject}, which the key {quoted(other.key)} has already."
            return Problem(Code.MATCH_TAKEN, f"{detail} {_TAKEN_REMEDY}")
    return None


def no_match(taken: Taken, rules: MatchRules, cause: str, awaited: Parent | None) -> Problem:
    """The problem is a warning if the record is to wait, which only a buffered one can."""
    detail = f'{cause}, and with OnNoMatch "{rules.on_no_match}" this system never creates or restores one.'
    waits = rules.on_no_match == "wait" and taken.is_buffered
    return Problem(Code.NO_MATCH, detail, None, "warning" if waits else "error", awaited)
