"""Holds records whose changes look like damage: by themselves, or because many others have the same."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from math import inf

from app.delivery.locate.locator import Locator
from app.delivery.survey.changes import Change, changes_in
from app.delivery.survey.columns import Columns
from app.delivery.survey.scope import Scope
from app.delivery.survey.signs import BLANK, FILLER, Sign, signs_of
from app.delivery.survey.volatility import SAMPLE, is_usual
from app.records.codes import Code
from app.records.holds import FEW, majority_limit, usual_limit
from app.records.incoming import NO_ORIGIN
from app.records.problems import Problem, quoted
from app.store.buffer import holds
from app.store.tables import IS_INFERRED

_ANY_WRITE = holds.IS_CHANGE | holds.IS_NEW | (holds.IS_LIVE_DELETE & IS_INFERRED)
_MOST_SLIPS = 2  # Damage that is plain from one value has hit the whole column if more rows than this show it.


async def survey_changes(scope: Scope, locator: Locator) -> None:
    signs, columns = _Signs(scope), Columns(scope.step.counts.total, scope.entity.mapped)
    async for changes in changes_in(scope, locator):
        signs.add(changes)
        columns.add(changes)
    blanked, damaged = await signs.blanked(), dict[str, Problem]()
    of_columns = list(columns.findings())
    for column, sign, count in (*signs.findings(), *of_columns):
        if column in damaged:
            continue
        if sign.is_weak and await scope.read(is_usual, scope.entity, column, signs.samples[column]):
            continue
        damaged[column] = Problem(sign.code, f"{column} {sign.text} in {_share(scope, count)}.", column)
    if blanked or damaged or signs.has_single_signs:
        async for changes in changes_in(scope, locator):
            doubts = ((change.record, _doubt(scope, change, blanked, damaged)) for change in changes)
            await scope.hold((record, doubt) for record, doubt in doubts if doubt)
    # The same has happened to new rows, which have no old value to show it. Where values have moved or were replaced,
    # no change can be trusted, and a key may only seem gone.
    for column, doubt in damaged.items():
        is_whole = any(column == found for found, _, _ in of_columns)
        async for page in scope.pages(_ANY_WRITE if is_whole else holds.IS_NEW):
            await scope.hold((record, doubt) for record in page if not scope.doubts(record))


class _Signs:
    """Counts the rows that show each sign, by column. `samples` has some keys' new values of each column."""

    def __init__(self, scope: Scope) -> None:
        self.samples = defaultdict[str, dict[str, object]](dict)
        self._held_before = set[tuple[str, Sign]]()
        self._scope, self._mapped = scope, scope.entity.mapped
        self._changes, self._rows = Counter[str](), Counter[tuple[str, Sign]]()
        self._old_values = defaultdict[tuple[str, Sign], set[int]](set)

    def add(self, changes: Sequence[Change]) -> None:
        for change in changes:
            self._changes[change.column] += 1
            if self._changes[change.column] <= SAMPLE:
                self.samples[change.column][change.record.key] = change.new
            lifted = (change.record.origin or NO_ORIGIN).lifted
            for sign in signs_of(change):
                if any(doubt.field == change.column for doubt in lifted):
                    self._held_before.add((change.column, sign))
                if not self._scope.allows(sign.code, change.record):
                    self._rows[change.column, sign] += 1
                    if len(seen := self._old_values[change.column, sign]) <= FEW:
                        seen.add(hash((change.was[:10] if change.kind == "date" else change.was) or change.record.key))

    @property
    def has_single_signs(self) -> bool:
        return any(sign.rows == "one" for _, sign in self._rows)

    async def blanked(self) -> dict[str, int]:
        """Return the columns that too many rows would lose, with the number of those rows."""
        counts = {
            column: count + await self._scope.held_apart(Code.MASS_CLEAR, column)
            for (column, sign), count in self._rows.items()
            if sign == BLANK
        }
        return {column: count for column, count in counts.items() if count > usual_limit(self._mapped)}

    def findings(self) -> Iterator[tuple[str, Sign, int]]:
        """The signs that most rows show come first."""
        for (column, sign), count in self._rows.most_common():
            if sign != BLANK and count > self._limit(column, sign):
                yield column, sign, count

    def _limit(self, column: str, sign: Sign) -> float:
        """Rows that had the same value, such as a status or a day, often change alike, and so prove less."""
        kinds, many, most = len(self._old_values[column, sign]), usual_limit(self._mapped), majority_limit(self._mapped)
        if sign.rows == "one":
            return _MOST_SLIPS
        if sign == FILLER:
            return many
        if kinds <= FEW:
            return most if sign.rows == "some" and kinds > 1 else inf
        # Ordinary edits pile up beside held damage from night to night, and must not thin it out.
        some = FEW if (column, sign) in self._held_before else min(many, self._changes[column] // 5)
        return {"some": some, "many": many, "most": most}[sign.rows]


def _doubt(scope: Scope, change: Change, blanked: dict[str, int], damaged: dict[str, Problem]) -> Problem | None:
    column, code = change.column, Code.DOUBTFUL_CHANGE
    if change.is_clear:
        if not (column in blanked and change.written):
            return None
        remedy = 'To leave blank fields alone, set OnBlank to "keep".'
        code, rest = Code.MASS_CLEAR, f"blank, like {_share(scope, blanked[column])}. {remedy}"
    elif column in damaged:
        code, rest = damaged[column].code, f"{quoted(change.new)}. {damaged[column].detail}"
    elif sign := next((sign for sign in signs_of(change) if sign.rows == "one"), None):
        rest = f"{quoted(change.new)}. It {sign.text.removesuffix(',')}."
    else:
        return None
    old = quoted(change.old) if scope.options.keep_records else "its value"
    return Problem(code, f"{column} would go from {old} to {rest}", column)


def _share(scope: Scope, count: int) -> str:
    return f"{count:,} of {scope.entity.mapped:,} rows"
