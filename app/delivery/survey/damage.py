"""Holds records whose changes look like damage: by themselves, or because many others have the same."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from app.delivery.locate.locator import Locator
from app.delivery.survey.changes import Change, changes_in
from app.delivery.survey.moves import Moves
from app.delivery.survey.scope import Scope
from app.delivery.survey.signs import BLANK, STAND_IN, sign_among_many, sign_by_itself
from app.records.codes import Code
from app.records.holds import FEW, usual_limit
from app.records.problems import Problem, quoted
from app.store.buffer import holds
from app.store.tables import IS_INFERRED

_Sign = tuple[str, str]  # A column, and what has happened to it.


async def survey_changes(scope: Scope, locator: Locator) -> None:
    signs, old_values = Counter[_Sign](), defaultdict[_Sign, set[int]](set)
    moves, has_single_signs = Moves(scope.step.counts.total, scope.entity.mapped), False
    async for changes in changes_in(scope, locator):
        moves.add(changes)
        for change in changes:
            if (sign := sign_among_many(change)) and not scope.allows(_code_of(sign), change.record):
                signs[change.column, sign] += 1
                if len(seen := old_values[change.column, sign]) <= FEW:
                    seen.add(hash(str(change.old)))
            has_single_signs = has_single_signs or sign_by_itself(change) is not None
    for column, sign in (pair for pair in signs if pair[1] == BLANK):
        signs[column, sign] += await scope.held_apart(Code.MASS_CLEAR, column)
    # A column with few different values, such as a flag or a status, often changes in many rows alike.
    common = {
        pair: count
        for pair, count in signs.items()
        if count > usual_limit(scope.entity.mapped) and (pair[1] == BLANK or len(old_values[pair]) > FEW)
    }
    moved = {column: _has_moved(column, count) for column, count in moves.found()}
    if common or moved or has_single_signs:
        async for changes in changes_in(scope, locator):
            doubts = ((change.record, doubt) for change in changes for doubt in _doubts(scope, change, common, moved))
            await scope.hold(doubts)
    # The same has happened to new rows and blank cells, which have no old value to show it, and a key may seem gone.
    for column, cause in moved.items():
        doubt = Problem(Code.DOUBTFUL_CHANGE, cause, column)
        async for page in scope.pages(holds.IS_CHANGE | holds.IS_NEW | (holds.IS_LIVE_DELETE & IS_INFERRED)):
            await scope.hold((record, doubt) for record in page if not scope.doubts(record))


def _doubts(scope: Scope, change: Change, common: dict[_Sign, int], moved: dict[str, str]) -> Iterator[Problem]:
    column, sign = change.column, sign_among_many(change) or ""
    old = quoted(change.old) if scope.options.keep_records else "its value"
    effect = f"{column} would go from {old} to {'blank' if change.is_clear else quoted(change.new)}"
    if (count := common.get((column, sign))) and change.written:
        share = f"{count:,} of {scope.entity.mapped:,} rows"
        keep = f'{effect}, like {share}. To leave blank fields alone, set OnBlank to "keep".'
        yield Problem(_code_of(sign), keep if sign == BLANK else f"{effect}. It {sign} in {share}.", column)
    elif not change.is_clear and (cause := moved.get(column) or sign_by_itself(change)):
        yield Problem(Code.DOUBTFUL_CHANGE, f"{effect}. {cause}", column)


def _code_of(sign: str) -> Code:
    return Code.MASS_CLEAR if sign in (BLANK, STAND_IN) else Code.DOUBTFUL_CHANGE


def _has_moved(column: str, count: int) -> str:
    return f"In {count:,} rows, {column} has what another row or column had, so cells or keys have moved."
