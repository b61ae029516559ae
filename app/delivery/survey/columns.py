"""Finds what only a whole column shows: its values have moved to other rows or columns, or have all been replaced."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from app.delivery.survey.changes import Change
from app.records.codes import Code
from app.records.holds import FEW, majority_limit, move_limit
from app.records.problems import Problem

_MOST_FOLLOWED = 20_000
_PAIRS_KEPT = 200
_FEW_KINDS = 2  # A column with so few values may just be filled in, as when all that was ordered is shipped.
_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_MOVED = "has what another row or column had, so cells or keys have moved"


@dataclass
class _Values:
    """The hashes of what a column had and has, and its first changes."""

    count: int = 0
    olds: Counter[int] = field(default_factory=Counter)
    news: Counter[int] = field(default_factory=Counter)
    first: list[tuple[str, str]] = field(default_factory=list)


class Columns:
    """A large run follows a sample of the values. Their hashes choose it, so each is seen at both of its places."""

    def __init__(self, records: int, mapped: int) -> None:
        self._one_in, self._mapped = 1 + records // _MOST_FOLLOWED, mapped
        self._words, self._links, self._others = (defaultdict[str, _Values](_Values) for _ in range(3))
        self._rows, self._columns_of_rows = _Values(), Counter[str]()
        self._copies, self._swaps = Counter[str](), Counter[str]()  # Both count rows, by column.

    def add(self, changes: Sequence[Change]) -> None:
        real = (change for change in changes if not change.is_clear and change.was != change.becomes)
        for _, group in groupby(real, lambda change: change.record.key):
            for change in (row := list(group)):
                kind = self._links if change.kind == "link" else self._words if change.is_of_words else self._others
                self._follow(kind[change.column], change.was, change.becomes)
                # A flag or a date often equals another field by nature.
                self._copies[change.column] += change.is_copy and change.kind not in ("boolean", "date")
            if len(row) > 1:
                self._follow(self._rows, str([change.was for change in row]), str([change.becomes for change in row]))
                self._columns_of_rows.update(change.column for change in row)
                pairs = {(change.was, change.becomes) for change in row}
                self._swaps.update(change.column for change in row if (change.becomes, change.was) in pairs)

    def _follow(self, values: _Values, old: str, new: str) -> None:
        values.count += 1
        if values.count <= _PAIRS_KEPT:
            values.first.append((old[:50], new[:50]))
        for hashes, value in ((values.olds, hash(old)), (values.news, hash(new))):
            if value % self._one_in == 0:
                hashes[value] += 1

    def doubts(self) -> Iterator[Problem]:
        for column, count, cause in (*self._replaced(), *((column, count, _MOVED) for column, count in self._moved())):
            yield Problem(Code.DOUBTFUL_CHANGE, f"In {count:,} rows, {column} {cause}.", column)

    def _in_most_rows(self, *kinds: dict[str, _Values]) -> list[tuple[str, _Values]]:
        return [pair for kind in kinds for pair in kind.items() if pair[1].count > majority_limit(self._mapped)]

    def _replaced(self) -> Iterator[tuple[str, int, str]]:
        for column, values in self._in_most_rows(self._words):
            unrelated = {old for old, new in values.first if _is_unrelated(old, new)}
            if len(unrelated) > max(FEW, 0.7 * len(dict(values.first))):
                yield column, values.count, "has no word of its old text, so the rows may be those of another table"
        for column, values in self._in_most_rows(self._words, self._links, self._others):
            if self._have_become_one(values):
                yield column, values.count, "has one value in the place of different ones"

    def _moved(self) -> Iterator[tuple[str, int]]:
        """Yield each column whose values have moved, and in how many rows."""
        all_words = sum((values.olds for values in self._words.values()), Counter[int]())
        for column, values in self._words.items():
            if (count := self._taken_over(values, all_words)) > move_limit(self._mapped):
                yield column, count
        # Children often move to other parents, but most of them do not trade places.
        for column, values in self._in_most_rows(self._links):
            olds, news = map(set, zip(*values.first, strict=True))
            if max(len(olds & news), len(values.olds.keys() & values.news.keys())) > _FEW_KINDS:
                yield column, values.count
        for column, values in self._in_most_rows(self._others):
            if self._are_shuffled(values) or self._is_inverted(values):
                yield column, values.count
        if (count := self._taken_over(self._rows, self._rows.olds)) > max(FEW, self._rows.count // 2):
            yield from ((column, count) for column, _ in self._columns_of_rows.most_common(1))
        for column, count in (self._swaps | self._copies).items():
            values = self._words.get(column) or self._links.get(column) or self._others[column]
            is_varied = all(len(set(side)) > _FEW_KINDS for side in zip(*values.first, strict=True))
            if is_varied and count > max(FEW, self._mapped * (0.5 if count == self._swaps[column] else 0.8)):
                yield column, count

    def _taken_over(self, values: _Values, olds: Counter[int]) -> int:
        return self._one_in * sum(olds[value] == 1 for value in values.news)

    def _have_become_one(self, values: _Values) -> bool:
        olds, news = map(set, zip(*values.first, strict=True))
        if not all(map(_DAY.match, news)):
            return len(news) == 1 and len(olds) > _FEW_KINDS
        # A date such as "last seen" becomes today in many rows, but hardly in all, or from days far apart.
        old_days, new_days = ({moment[:10] for moment in side} for side in (olds, news))
        return len(new_days) == 1 and len(old_days) > FEW and values.count > 0.9 * self._mapped

    def _are_shuffled(self, values: _Values) -> bool:
        """A ranking is meant to be reordered, and a series whose values have all risen by a step keeps its order."""
        is_same_lot = len(values.olds) > FEW and 10 * (values.olds & values.news).total() > 9 * values.olds.total()
        is_ranking = all(old.isdecimal() and int(old) <= 2 * self._mapped for old, _ in values.first)
        ordered = sorted(((len(old), old), (len(new), new)) for old, new in values.first)
        return is_same_lot and not is_ranking and (news := [new for _, new in ordered]) != sorted(news)

    def _is_inverted(self, values: _Values) -> bool:
        pairs = set(values.first)
        are_opposites = len(pairs) == 2 and pairs == {(new, old) for old, new in pairs}
        return are_opposites and values.count > max(FEW, 0.9 * self._mapped)


def _is_unrelated(old: str, new: str) -> bool:
    """A token or a hash has no words, and is meant to change. An e-mail address counts without its domain."""
    old_words, new_words = (set(re.findall(r"[^\W_]+", text.partition("@")[0])) for text in (old, new))
    return any(len(word) > 2 and word.isalpha() for word in old_words) and old_words.isdisjoint(new_words)
