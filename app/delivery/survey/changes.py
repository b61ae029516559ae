"""Compares records with what their keys last delivered: a column that is blank, in other rows, or cut."""

import re
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import NamedTuple

from app.delivery.locate.locator import Locator
from app.delivery.survey.scope import Scope
from app.records.codes import Code
from app.records.fields import spell_out
from app.records.holds import FEW, usual_limit
from app.records.jsonio import Record, decode
from app.records.kept import Kept
from app.records.options import loose_name
from app.records.problems import BadRecord, Problem, quoted
from app.records.values.nulls import is_null
from app.store.buffer import holds
from app.store.buffer.buffer import Buffered
from app.store.keys import guid_map, kept

_WITH_ZEROS = re.compile(r"0+([1-9][0-9]{2,})")
_HAS_WORD = re.compile(r"[^\W\d_]{2}")


class _Change(NamedTuple):
    """`old` and `new` are as they were posted, and `written` is what `old` came to in the column."""

    record: Buffered
    column: str
    old: object
    new: object
    written: object
    is_clear: bool
    is_link: bool

    @property
    def words(self) -> tuple[str, str] | None:
        """Numbers and dates move between rows and columns in ordinary data, so only words are followed."""
        old, new = self.old, self.new
        is_text = isinstance(old, str) and isinstance(new, str) and old == self.written
        return (str(old), str(new)) if is_text and _HAS_WORD.search(str(old)) else None


async def survey_changes(scope: Scope, locator: Locator) -> None:
    limit, mapped = usual_limit(scope.entity.mapped), scope.entity.mapped
    cleared, olds, news, has_single_doubts = Counter[str](), Counter[int](), dict[str, list[int]](), False
    links = defaultdict[str, list[tuple[int, int]]](list)
    async for changes in _changes(scope, locator):
        for change in changes:
            if change.is_clear:
                cleared[change.column] += not scope.allows(Code.MASS_CLEAR, change.record)
            elif change.is_link:
                links[change.column].append((hash(str(change.old)), hash(str(change.new))))
            elif words := change.words:
                olds[hash(words[0])] += 1
                news.setdefault(change.column, []).append(hash(words[1]))
            has_single_doubts = has_single_doubts or _shortened(change) is not None
    for column in cleared:
        cleared[column] += await scope.held_apart(Code.MASS_CLEAR, column)
    # A text that one cell had, and that another has now, has moved.
    moved = {column: sum(olds[text] == 1 for text in set(texts)) for column, texts in news.items()}
    moved |= {column: len(pairs) for column, pairs in links.items() if _are_shuffled(pairs, mapped)}

    def doubts(change: _Change) -> Iterator[Problem]:
        column = change.column
        if change.is_clear and cleared[column] > limit and change.written:
            old = quoted(change.old) if scope.options.keep_records else "its value"
            detail = f"{column} would go from {old} to blank, like {cleared[column]:,} of {mapped:,} rows."
            yield Problem(Code.MASS_CLEAR, f'{detail} To leave blank fields alone, set OnBlank to "keep".', column)
        elif moved.get(column, 0) > limit and not change.is_clear:
            yield _doubtful(change, _has_moved(column, moved[column]))
        elif doubt := _shortened(change):
            yield doubt

    if has_single_doubts or max((*cleared.values(), *moved.values()), default=0) > limit:
        async for changes in _changes(scope, locator):
            await scope.hold((change.record, doubt) for change in changes for doubt in doubts(change))
    # The same has happened to new rows and to cells that were blank, which have no old value to show it.
    for column in (column for column, count in moved.items() if count > limit):
        doubt = Problem(Code.DOUBTFUL_CHANGE, _has_moved(column, moved[column]), column)
        async for page in scope.pages(holds.IS_CHANGE | holds.IS_NEW):
            await scope.hold((record, doubt) for record in page if not scope.doubts(record))


def _are_shuffled(links: list[tuple[int, int]], mapped: int) -> bool:
    """Children often move to a few other parents, but most of them do not trade places among many."""
    return 2 * len(links) > mapped and len({old for old, _ in links} & {new for _, new in links}) > FEW


def _has_moved(column: str, count: int) -> str:
    return f"In {count:,} rows, {column} has what another row or column had, so cells or keys have moved."


def _shortened(change: _Change) -> Problem | None:
    old, new = str(change.old), str(change.new)
    if change.is_clear or not (origin := change.record.origin) or origin.table is None:
        return None
    if old == change.written and (padded := _WITH_ZEROS.fullmatch(old)) and padded[1] == new:
        return _doubtful(change, "A spreadsheet drops leading zeros so. Keep that column as text.")
    if origin.may_be_cut and old.startswith(new) and old[len(new) :].strip(".,0" if "." in old else ""):
        return _doubtful(change, "The file ends in this row with no line end, so it seems cut off.")
    return None


def _doubtful(change: _Change, cause: str) -> Problem:
    detail = f"{change.column} would go from {quoted(change.old)} to {quoted(change.new)}. {cause}"
    return Problem(Code.DOUBTFUL_CHANGE, detail, change.column)


async def _changes(scope: Scope, locator: Locator) -> AsyncIterator[list[_Change]]:
    are_few = scope.step.counts.total <= FEW and not scope.entity.waiting  # Then only a table's cell can be doubtful.
    async for page in scope.pages(holds.IS_CHANGE & holds.IS_TABLE_ROW if are_few else holds.IS_CHANGE):
        records = {record.key: record for record in page}
        for keys in await scope.read(kept.in_pages, scope.entity.id, list(records)):
            delivered = await scope.read(kept.by_keys, scope.entity.id, keys)
            posts = {key: spell_out(decode(records[key].text)) for key in keys}
            unkept = {key: post for key, post in posts.items() if not delivered.get(key, Kept()).record}
            delivered |= await _as_in_meadow(scope, locator, unkept)
            yield [
                change for key, old in delivered.items() for change in _between(scope, records[key], old, posts[key])
            ]


def _between(scope: Scope, record: Buffered, delivered: Kept, post: Record) -> Iterator[_Change]:
    if not (differing := [name for name, value in post.items() if delivered.record.get(name, ()) != value]):
        return
    target = scope.fields.loose_target
    olds = {target(name): value for name, value in delivered.record.items()}
    columns = {target(name): name for name in delivered.values}
    for name in differing:
        old, new, column, form = olds.get(target(name)), post[name], columns.get(target(name)), scope.format_of(name)
        if column and old != new and not is_null(old, form):
            is_link = scope.fields.reference(name) is not None
            yield _Change(record, column, old, new, delivered.values[column], is_null(new, form), is_link)


async def _as_in_meadow(scope: Scope, locator: Locator, posts: dict[str, Record]) -> dict[str, Kept]:
    """Where no record is kept, the row itself shows what a blank would clear."""
    blank = {
        scope.fields.loose_target(name)
        for post in posts.values()
        for name, value in post.items()
        if is_null(value, scope.format_of(name))
    }
    with suppress(BadRecord):  # The entity's records will fail for this.
        if blank:
            finder = await locator.finder(scope.entity.system, scope.entity.name)
            reader = finder.reader.with_columns(name for name in finder.schema.writable if loose_name(name) in blank)
            entries = await scope.read(guid_map.by_keys, scope.entity.id, posts)
            keys = {entry.id: key for key, entry in entries.items() if entry.id and not entry.is_matched}
            rows = ((row_id, (row.values or {}).items()) for row_id, row in (await reader.by_ids(keys)).items())
            filled = {keys[row_id]: {name: value for name, value in values if value} for row_id, values in rows}
            return {key: Kept(values, values) for key, values in filled.items()}
    return {}
