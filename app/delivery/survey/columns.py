"""Finds what only a whole column shows: its values have moved to other rows or columns, or have all been replaced."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from app.delivery.survey.changes import Change
from app.delivery.survey.signs import Sign, is_no_value
from app.records.holds import FEW, majority_limit, move_limit, usual_limit

_MOST_FOLLOWED = 20_000
_PAIRS_KEPT = 200
_FEW_KINDS = 2  # A column with so few values may just be filled in, as when all that was ordered is shipped.
_SHORT = 5
_NONZERO = re.compile(r"-?(?=.*[1-9])[0-9]+(\.[0-9]+)?")
_DAY = re.compile(r"[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}")
_MOVED = Sign("has what another row or column had, so cells or keys have moved,", "some")
_TRADED = Sign("has the parents of other rows", "many", is_weak=True)
_EXCHANGED = Sign("has its values exchanged for each other, as when a flag is inverted,", "most", is_weak=True)
_UNRELATED = Sign("has no word of its old text, as if from another table,", "most", is_weak=True)
_ONE_VALUE = Sign("has one value in the place of different ones", "most", is_weak=True)
_OLDER = Sign("has gone back in time, as in an older export,", "most")
_NEGATED = Sign("has changed its sign", "most")
_COUNTING = Sign("counts up from row to row, as when a cell is dragged down,", "most", is_weak=True)


@dataclass
class _Values:
    """The hashes of what a column had and has, and its first changes."""

    count: int = 0
    olds: Counter[int] = field(default_factory=Counter)
    news: Counter[int] = field(default_factory=Counter)
    first: list[tuple[str, str]] = field(default_factory=list)

    @property
    def are_same_lot(self) -> bool:
        return len(self.olds) > FEW and 10 * (self.olds & self.news).total() > 9 * self.olds.total()


class Columns:
    """A large run follows a sample of the values. Their hashes choose it, so each is seen at both of its places."""

    def __init__(self, records: int, mapped: int) -> None:
        self._one_in, self._mapped = 1 + records // _MOST_FOLLOWED, mapped
        self._words, self._links, self._others = (defaultdict[str, _Values](_Values) for _ in range(3))
        self._rows, self._columns_of_rows = _Values(), Counter[str]()
        self._copies, self._swaps = Counter[str](), Counter[str]()  # Both count rows, by column.

    def add(self, changes: Sequence[Change]) -> None:
        real = (change for change in changes if not change.is_clear and change.was not in ("", change.becomes))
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

    def findings(self) -> Iterator[tuple[str, Sign, int]]:
        """Yield each column that shows a sign, with the number of its rows that do."""
        for column, count in self._moved():
            yield column, _MOVED, count
        for kind, sign_of in (
            (self._words, partial(self._sign_of_most, self._sign_of_words)),
            (self._links, self._sign_of_links),
            (self._others, partial(self._sign_of_most, self._sign_of_others)),
        ):
            for column, values in kind.items():
                if values.count > usual_limit(self._mapped) and (sign := sign_of(values)):
                    yield column, sign, values.count

    def _moved(self) -> Iterator[tuple[str, int]]:
        all_words = sum((values.olds for values in self._words.values()), Counter[int]())
        for column, values in self._words.items():
            if (count := self._taken_over(values, all_words)) > move_limit(self._mapped):
                yield column, count
        # One cell that is deleted or inserted shifts only the rows below it. Short values and days recur by chance.
        for column, values in (*self._words.items(), *self._others.items()):
            are_telling = all(len(old) > _SHORT and not _DAY.match(old) for old, _ in values.first)
            count = self._taken_over(values, values.olds)
            if are_telling and count > max(FEW, 0.8 * values.count) and not self._is_ranking(values):
                yield column, count
        if (count := self._taken_over(self._rows, self._rows.olds)) > max(FEW, self._rows.count // 2):
            yield from ((column, count) for column, _ in self._columns_of_rows.most_common(1))
        for column in self._swaps | self._copies:
            values = self._words.get(column) or self._links.get(column) or self._others[column]
            kinds = min(len(set(side)) for side in zip(*values.first, strict=True))
            # Two flags that exclude each other swap by nature, but then mostly in one direction.
            if kinds > 1 and self._swaps[column] > max(usual_limit(self._mapped), 0.9 * values.count):
                yield column, self._swaps[column]
            elif kinds > _FEW_KINDS and self._copies[column] > max(FEW, 0.8 * self._mapped):
                yield column, self._copies[column]

    def _taken_over(self, values: _Values, olds: Counter[int]) -> int:
        return self._one_in * sum(olds[value] == 1 for value in values.news)

    def _sign_of_most(self, sign_of_its_kind: Callable[[_Values], Sign | None], values: _Values) -> Sign | None:
        """A column that is no link shows these signs only where most of its rows change."""
        if values.count <= majority_limit(self._mapped):
            return None
        if self._have_become_one(values, _FEW_KINDS):
            return _ONE_VALUE
        return _EXCHANGED if self._are_exchanged(values) else sign_of_its_kind(values)

    def _sign_of_words(self, values: _Values) -> Sign | None:
        unrelated = {old for old, new in values.first if _is_unrelated(old, new)}
        return _UNRELATED if len(unrelated) > max(FEW, 0.7 * len(dict(values.first))) else None

    def _sign_of_links(self, values: _Values) -> Sign | None:
        """Children often move to other parents, but they do not trade places, or leave many parents for one."""
        are_most = values.count > majority_limit(self._mapped)
        if self._have_become_one(values, _FEW_KINDS if are_most else FEW):
            return _ONE_VALUE
        olds, news = map(set, zip(*values.first, strict=True))
        traded = max(len(olds & news), len(values.olds.keys() & values.news.keys()))
        return _TRADED if values.are_same_lot or (are_most and traded > _FEW_KINDS) else None

    def _sign_of_others(self, values: _Values) -> Sign | None:
        if _nearly_all([new < old for old, new in values.first if _DAY.match(old) and _DAY.match(new)]):
            return _OLDER
        numbers = [pair for pair in values.first if all(map(_NONZERO.fullmatch, pair))]
        # A day's gain can turn into a loss in all rows, but not into one of the same size.
        if _nearly_all([-2 <= float(new) / float(old) <= -0.5 for old, new in numbers]):
            return _NEGATED
        if self._is_ranking(values):
            return None
        # A series whose values have all risen by a step keeps its order.
        olds, news = zip(*sorted(((len(old), old), (len(new), new)) for old, new in values.first), strict=True)
        if values.are_same_lot and list(news) != sorted(news):
            return _MOVED
        return _COUNTING if _count_up([new for _, new in news]) and not _count_up([old for _, old in olds]) else None

    def _is_ranking(self, values: _Values) -> bool:
        """A ranking is meant to be reordered."""
        return all(old.isdecimal() and int(old) <= 2 * self._mapped for old, _ in values.first)

    def _are_exchanged(self, values: _Values) -> bool:
        new_of = dict(pairs := set(values.first))
        is_one_to_one = len(new_of) == len(pairs) <= FEW and new_of.keys() == set(new_of.values())
        return is_one_to_one and values.count > 0.9 * self._mapped

    def _have_become_one(self, values: _Values, few_kinds: int) -> bool:
        olds, news = zip(*values.first, strict=True)
        [(commonest, count)] = Counter(news).most_common(1)
        if is_no_value(commonest):  # That has a sign and a code of its own.
            return False
        if all(map(_DAY.match, news)):
            # A date such as "last seen" becomes today in many rows, but hardly in all, or from days far apart.
            old_days, new_days = ({moment[:10] for moment in side} for side in (olds, news))
            return len(new_days) == 1 and len(old_days) > FEW and values.count > 0.9 * self._mapped
        return 10 * count > 9 * len(news) and len(set(olds)) > few_kinds


def _nearly_all(answers: Sequence[bool]) -> bool:
    return sum(answers) > max(FEW, 0.9 * len(answers))


def _count_up(texts: Sequence[str]) -> bool:
    numbers = {int(text) for text in texts if text.isdecimal()}
    return len(numbers) == len(texts) and 10 * sum(number + 1 in numbers for number in numbers) > 9 * len(numbers)


def _is_unrelated(old: str, new: str) -> bool:
    """A token or a hash has no words, and is meant to change. An e-mail address counts without its domain."""
    old_words, new_words = (set(re.findall(r"[^\W_]+", text.partition("@")[0])) for text in (old, new))
    return any(len(word) > 2 and word.isalpha() for word in old_words) and old_words.isdisjoint(new_words)
