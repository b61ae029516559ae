"""What becomes of a record's doubts when a later post merges over it."""

from collections.abc import Iterable, Set

from msgspec.structs import replace

from app.records.codes import Code
from app.records.fields import Fields
from app.records.holds import SURVEY_DOUBTS
from app.records.incoming import Origin
from app.records.problems import Problem

_AND = " and "
_MOST_PLACES = 3


def merged_origin(
    fields: Fields, older: Origin, newer: Origin, old: Set[str], new: Set[str], *, is_repeat: bool
) -> tuple[Origin, Set[str]]:
    """Return the merged record's origin, and the fields that go because they came with a doubtful row.

    `old` and `new` are the loose targets of the two records, without those of the key.
    """
    warnings = [warning for warning in older.warnings if warning.code not in older.allowed]
    of_row = _row_doubts(fields, warnings, old)
    suspect = old - older.sound if of_row else set()
    # A table's row replaces a doubtful one even if that had a renamed or a surplus column.
    is_replaced = suspect <= new or (newer.table is not None and 2 * len(suspect & new) >= len(suspect))
    dropped = suspect - new if is_replaced and any(doubt.code not in SURVEY_DOUBTS for doubt in of_row) else set()
    left, restated = old - new - dropped, old & new

    def stays(warning: Problem) -> bool:
        if warning in of_row:
            return not is_replaced
        return bool(left) and fields.loose_target(warning.field or "") not in restated

    staying = tuple(filter(stays, warnings))
    lifted = (doubt for doubt in (*older.lifted, *warnings) if doubt.code in SURVEY_DOUBTS and doubt not in staying)
    origin = replace(newer, lifted=tuple(dict.fromkeys(lifted))) if is_repeat else newer
    if not left:
        return origin, dropped
    places = dict.fromkeys(place for side in (older, newer) if side.place for place in str(side.place).split(_AND))
    habits = {name: habit for name, habit in older.habits.items() if fields.loose_target(name) in left}
    suspect = (suspect & left) | (new if _row_doubts(fields, newer.doubts, new) else set())
    origin = replace(
        origin,
        place=_AND.join(list(places)[-_MOST_PLACES:]) or None,
        warnings=staying,
        strict=older.strict or newer.strict,
        habits=habits | newer.habits,
        sound=frozenset((left | new) - suspect if suspect else ()),
    )
    return origin.with_warnings(newer.warnings), dropped


def _row_doubts(fields: Fields, warnings: Iterable[Problem], targets: Set[str]) -> list[Problem]:
    """These doubts are about the whole row, and not about one of its values."""
    return [
        warning
        for warning in warnings
        if warning.code.is_doubt
        if warning.code == Code.UNNAMED_COLUMN or fields.loose_target(warning.field or "") not in targets
    ]
