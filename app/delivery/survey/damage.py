"""Holds records whose changes look like damage: by themselves, or because many others have the same."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from app.delivery.locate.locator import Locator
from app.delivery.survey.changes import Change, changes_in
from app.delivery.survey.columns import Columns
from app.delivery.survey.scope import Scope
from app.delivery.survey.signs import BLANK, ZERO, Sign, sign_by_itself, signs_among_many
from app.records.codes import Code
from app.records.holds import FEW, majority_limit, usual_limit
from app.records.problems import Problem, quoted
from app.store.buffer import holds
from app.store.tables import IS_INFERRED


async def survey_changes(scope: Scope, locator: Locator) -> None:
    signs, columns, has_single_signs = _Signs(scope), Columns(scope.step.counts.total, scope.entity.mapped), False
    async for changes in changes_in(scope, locator):
        signs.add(changes)
        columns.add(changes)
        has_single_signs = has_single_signs or any(map(sign_by_itself, changes))
    blanked = await signs.blanked()
    damaged = {doubt.field: doubt for doubt in (*columns.doubts(), *signs.doubts())}
    if blanked or damaged or has_single_signs:
        async for changes in changes_in(scope, locator):
            doubts = ((change.record, _doubt(scope, change, blanked, damaged)) for change in changes)
            await scope.hold((record, doubt) for record, doubt in doubts if doubt)
    # The same has happened to new rows and blank cells, which have no old value to show it, and a key may seem gone.
    for doubt in damaged.values():
        async for page in scope.pages(holds.IS_CHANGE | holds.IS_NEW | (holds.IS_LIVE_DELETE & IS_INFERRED)):
            await scope.hold((record, doubt) for record in page if not scope.doubts(record))


class _Signs:
    """Counts the rows that show each sign, by column."""

    def __init__(self, scope: Scope) -> None:
        self._scope, self._mapped = scope, scope.entity.mapped
        self._changes, self._rows = Counter[str](), Counter[tuple[str, Sign]]()
        self._old_values = defaultdict[tuple[str, Sign], set[int]](set)

    def add(self, changes: Sequence[Change]) -> None:
        for change in changes:
            self._changes[change.column] += 1
            for sign in signs_among_many(change):
                if not self._scope.allows(sign.code, change.record):
                    self._rows[change.column, sign] += 1
                    if len(seen := self._old_values[change.column, sign]) <= FEW:
                        seen.add(hash(change.was[:10] if change.kind == "date" else change.was))

    async def blanked(self) -> dict[str, int]:
        """Return the columns that too many rows would lose, with the number of those rows."""
        counts = {
            column: count + await self._scope.held_apart(Code.MASS_CLEAR, column)
            for (column, sign), count in self._rows.items()
            if sign == BLANK
        }
        return {column: count for column, count in counts.items() if count > usual_limit(self._mapped)}

    def doubts(self) -> Iterator[Problem]:
        """The sign that most rows show comes last."""
        for (column, sign), count in reversed(self._rows.most_common()):
            if sign != BLANK and self._is_damage(column, sign, count):
                yield Problem(sign.code, f"{column} {sign.text} in {count:,} of {self._mapped:,} rows.", column)

    def _is_damage(self, column: str, sign: Sign, count: int) -> bool:
        """Rows that had the same value, such as a status or a day, often change alike, and so prove less."""
        kinds = len(self._old_values[column, sign])
        if sign.code == Code.MASS_CLEAR:
            return count > usual_limit(self._mapped) and (kinds > FEW or sign != ZERO)
        if count > majority_limit(self._mapped):
            return kinds > (FEW if sign.is_usual else 1)
        # Some damage shows only in the rows that it can reach, such as the negative amounts or the long texts.
        return kinds > FEW and not sign.is_usual and count > min(usual_limit(self._mapped), self._changes[column] // 2)


def _doubt(scope: Scope, change: Change, blanked: dict[str, int], damaged: dict[str | None, Problem]) -> Problem | None:
    column, code = change.column, Code.DOUBTFUL_CHANGE
    if change.is_clear:
        if not (column in blanked and change.written):
            return None
        share = f"{blanked[column]:,} of {scope.entity.mapped:,} rows"
        code, rest = Code.MASS_CLEAR, f'blank, like {share}. To leave blank fields alone, set OnBlank to "keep".'
    elif column in damaged:
        code, rest = damaged[column].code, f"{quoted(change.new)}. {damaged[column].detail}"
    elif cause := sign_by_itself(change):
        rest = f"{quoted(change.new)}. {cause}"
    else:
        return None
    old = quoted(change.old) if scope.options.keep_records else "its value"
    return Problem(code, f"{column} would go from {old} to {rest}", column)
