"""Compares records with what their keys last delivered, column by column."""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import cache
from typing import Literal, NamedTuple

from app.delivery.locate.locator import Locator
from app.delivery.survey.scope import Scope
from app.records.fields import spell_out
from app.records.holds import FEW
from app.records.incoming import NO_ORIGIN
from app.records.jsonio import Record, decode
from app.records.kept import Kept
from app.records.options import loose_name
from app.records.problems import BadRecord
from app.records.schema import ColumnKind, Schema
from app.records.values.conversion import converter
from app.records.values.habits import Habit
from app.records.values.nulls import is_null
from app.records.values.stored_values import comparable
from app.store.buffer import holds
from app.store.buffer.buffer import Buffered
from app.store.keys import guid_map, kept

_HAS_WORD = re.compile(r"[^\W\d_]{2}")


class Change(NamedTuple):
    """`old` and `new` are as they were posted, and `written` is what `old` came to in the column.

    `was` and `becomes` are the two values in one notation, so that a change of notation hides no other change.
    `was` is empty if the column was blank.
    """

    record: Buffered
    column: str
    old: object
    new: object
    written: object
    is_clear: bool
    kind: ColumnKind | Literal["link"]
    was: str
    becomes: str
    is_copy: bool  # Another field of the record has the new value too.

    @property
    def is_of_words(self) -> bool:
        is_text = isinstance(self.old, str) and isinstance(self.new, str) and self.old == self.written
        return is_text and _HAS_WORD.search(str(self.old)) is not None


class _Notation:
    def __init__(self, scope: Scope, schema: Schema | None) -> None:
        self._options, self._columns = scope.options, schema.writable if schema else {}
        self._converter = cache(lambda name, habit: converter(self._columns[name], self._options, habit))

    def kind(self, column: str) -> ColumnKind:
        return self._columns[column].kind if column in self._columns else "text"

    def of(self, column: str, old: object, written: object, new: object, habit: Habit | None) -> tuple[str, str]:
        with suppress(BadRecord, ArithmeticError):  # Such a record will fail by itself.
            if self.kind(column) in ("integer", "decimal", "boolean", "date"):
                was, becomes = (
                    comparable(self._columns[column], value) or ""
                    for value in (written, self._converter(column, habit)(new, []))
                )
                return was, becomes
        return _plain(old), _plain(new)


def _plain(value: object) -> str:
    return str(value).strip().casefold()


async def changes_in(scope: Scope, locator: Locator) -> AsyncIterator[list[Change]]:
    """Each list has whole records, and a record's changes stand together."""
    are_few = scope.step.counts.total <= FEW and not scope.entity.waiting  # Then only a table's cell can be doubtful.
    async for page in scope.pages(holds.IS_CHANGE & holds.IS_TABLE_ROW if are_few else holds.IS_CHANGE):
        records, schema = {record.key: record for record in page}, None
        with suppress(BadRecord):  # The entity's records will fail for this.
            schema = (await locator.finder(scope.entity.system, scope.entity.name)).schema
        notation = _Notation(scope, schema)
        for keys in await scope.read(kept.in_pages, scope.entity.id, list(records)):
            delivered = await scope.read(kept.by_keys, scope.entity.id, keys)
            posts = {key: spell_out(decode(records[key].text)) for key in keys}
            unkept = {key: post for key, post in posts.items() if not delivered.get(key, Kept()).record}
            delivered |= await _as_in_meadow(scope, locator, unkept)
            yield [
                change
                for key, old in delivered.items()
                for change in _between(scope, notation, records[key], old, posts[key])
                if change.is_clear or key not in unkept
            ]


def _between(scope: Scope, notation: _Notation, record: Buffered, delivered: Kept, post: Record) -> Iterator[Change]:
    if not (differing := [name for name, value in post.items() if delivered.record.get(name, ()) != value]):
        return
    target = scope.fields.loose_target
    olds = {target(name): value for name, value in delivered.record.items()}
    columns = {target(name): name for name in delivered.values}
    habits, posted = (record.origin or NO_ORIGIN).habits, list(post.values())
    for name in differing:
        old, new, column, form = olds.get(target(name)), post[name], columns.get(target(name)), scope.format_of(name)
        is_clear, was_blank = is_null(new, form), is_null(old, form)
        if not column or old == new or (is_clear and was_blank):
            continue
        written, is_link = delivered.values[column], scope.fields.reference(name) is not None
        if was_blank:
            was, becomes = "", _plain(new)
        elif is_link:
            was, becomes = str(old), str(new)
        else:
            was, becomes = notation.of(column, old, written, new, habits.get(name))
        kind: ColumnKind | Literal["link"] = "link" if is_link else notation.kind(column)
        yield Change(record, column, old, new, written, is_clear, kind, was, becomes, posted.count(new) > 1)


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
