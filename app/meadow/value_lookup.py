"""Finds live rows by the values of some columns, many values a request, as Meadow's database compares them."""

from collections.abc import Iterable, Iterator, Sequence

from app.meadow import filters
from app.meadow.errors import MeadowFailure, UnstorableText
from app.meadow.reads import MeadowRow, TableReader
from app.meadow.session import together, within_limits
from app.records.batches import batches
from app.records.schema import Column
from app.records.values.matching import Sought
from app.records.values.stored_values import comparable

MOST_ROWS = 21  # No one needs more rows of one value to see that it is ambiguous.

_Found = dict[Sought, list[MeadowRow]]
_ESCAPED_CHARACTER = 12  # One character takes at most this many bytes in a URL.
_CONDITION = 40  # A condition and its brackets take this many bytes beside its column and value.


class ValueLookup:
    def __init__(self, reader: TableReader, columns: Sequence[Column], most_rows: int = MOST_ROWS) -> None:
        self._columns, self._traits, self._most_rows = columns, reader.session.traits, most_rows
        self._reader = TableReader(reader.session, reader.schema, [column.name for column in columns])

    @property
    def _longest(self) -> int:
        return self._traits.list_bytes // 2 // len(self._columns)

    async def rows_with(self, wanted: Iterable[Sought]) -> _Found:
        """Values that no row has are left out of the result."""
        distinct = list(dict.fromkeys(wanted))
        return await within_limits(lambda: self._rows_with(distinct))

    async def _rows_with(self, wanted: list[Sought]) -> _Found:
        whole, partial = list[Sought](), list[Sought]()
        for sought in wanted:
            (whole if all(map(self._fits_a_filter, sought.values)) else partial).append(sought)
        room = self._traits.list_bytes - sum(2 * len(column.name) + _CONDITION for column in self._columns)
        lists = (
            part
            for group in (*_apart(whole), *_apart(partial))
            for part in batches(group, self._traits.list_values, room, self._bytes)
        )
        return {sought: rows for found in await together(map(self._look_up, lists)) for sought, rows in found.items()}

    async def _look_up(self, wanted: list[Sought]) -> _Found:
        try:
            if (found := await self._sorted_out(wanted)) is not None:
                return found
        except UnstorableText:
            if len(wanted) == 1:  # The table cannot hold one of its characters, so no row has it.
                return {}
        half = len(wanted) // 2
        return await self._look_up(wanted[:half]) | await self._look_up(wanted[half:])

    async def _sorted_out(self, wanted: list[Sought]) -> _Found | None:
        """None means that the database took a row's value for one of these, and we cannot tell which."""
        by_comparable = {sought.comparable: sought for sought in wanted}
        asked = [set(values) for values in zip(*by_comparable, strict=True)]
        is_exact = all(map(self._fits_a_filter, wanted[0].values))
        values = zip(*(sought.values for sought in wanted), strict=True)
        conditions, found, last_id = list(map(self._condition, self._columns, values)), _Found(), 0
        while True:
            page = await self._reader.live_after(last_id, conditions)
            for row in page:
                if is_exact and len(wanted) == 1:
                    sought: Sought | None = wanted[0]
                else:
                    stored = self._comparable(row)
                    if is_exact and not all(map(set.__contains__, asked, stored)):
                        return None
                    sought = by_comparable.get(stored)
                if sought and len(rows := found.setdefault(sought, [])) < self._most_rows:
                    rows.append(row._replace(values=None))
            # A host may cap its lists, so only an empty page shows that no row was left out.
            if not page or all(len(found.get(sought, ())) == self._most_rows for sought in wanted):
                return found
            last_id = page[-1].id

    def _comparable(self, row: MeadowRow) -> tuple[str | None, ...]:
        values = row.values or {}
        if hidden := [column.name for column in self._columns if column.name not in values]:
            entity = self._reader.schema.entity
            raise MeadowFailure(f"Meadow does not show {hidden[0]} of {entity}, so rows cannot be matched by it.")
        return tuple(comparable(column, values[column.name]) for column in self._columns)

    def _condition(self, column: Column, values: Iterable[str]) -> str:
        """With several columns, or a pattern, the condition lets more rows through than were asked for."""
        listed, alone = [], []
        for value in dict.fromkeys(values):
            if condition := self._own_condition(column, value):
                alone.append(condition)
            else:
                listed.append(value)
        return filters.any_of(([filters.among(column.name, listed)] if listed else []) + list(dict.fromkeys(alone)))

    def _own_condition(self, column: Column, value: str) -> str | None:
        """A value that can go in a list needs no condition of its own."""
        if not self._fits_a_filter(value):
            start = value[: self._longest // _ESCAPED_CHARACTER].rstrip(" ")
            return filters.resembling(column.name, start, as_prefix=True)
        return filters.compared(column.name, "EQ", value) if "," in value else None

    def _fits_a_filter(self, value: str) -> bool:
        is_short = len(value) * _ESCAPED_CHARACTER <= self._longest or len(filters.escaped(value)) <= self._longest
        return is_short and "~" not in value

    def _bytes(self, sought: Sought) -> int:
        pairs = zip(self._columns, sought.values, strict=True)
        return sum(len(self._own_condition(column, value) or filters.escaped(value)) + 3 for column, value in pairs)


def _apart(wanted: Iterable[Sought]) -> Iterator[list[Sought]]:
    """Make groups in which no two values collide, so that a row in a reply belongs to one value only.

    The database then has the last word on whether "Ada" is "ada".
    """
    groups: list[tuple[list[Sought], dict[tuple[int, str | None], str]]] = []
    for sought in wanted:
        spellings = dict(zip(enumerate(sought.comparable), sought.values, strict=True))
        for members, taken in groups:
            if all(taken.get(at, value) == value for at, value in spellings.items()):
                members.append(sought)
                taken.update(spellings)
                break
        else:
            groups.append(([sought], spellings))
    return (members for members, _ in groups)
