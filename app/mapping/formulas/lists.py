"""The functions of lists and objects."""

from collections import Counter, defaultdict
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from itertools import chain
from typing import Any

from app.mapping.addresses import follow, parse_path
from app.mapping.formulas.arithmetic import total
from app.mapping.formulas.values import are_equal, as_list, as_number, as_numbers, as_text, order_of, spend
from app.mapping.reports import Notes


def _count(items: list[Any]) -> int:
    return len(items)


def _list_of(*items: object) -> list[object]:
    return list(items)


def _chained(first: list[Any], *others: list[Any]) -> list[Any]:
    return list(chain(first, *others))


def _flattened(first: list[Any], *others: list[Any]) -> list[Any]:
    return [inner for item in chain(first, *others) for inner in as_list(item)]


def _keys(members: dict[str, Any]) -> list[str]:
    return list(members)


def _slice(value: object, start: int = 0, end: int = 2**53) -> object:
    return as_list(value)[start:end] if isinstance(value, dict | list) else as_text(value)[start:end]


def _match(notes: Notes, wanted: object, items: list[Any], mode: int = 1) -> int:
    """Find the first item that equals `wanted` (mode 0), is at most that (-1) or at least that (1)."""
    spend(notes, len(items) * len(as_text(wanted, "What MATCH seeks")))

    def fits(item: object) -> bool:
        if mode == 0:
            return are_equal(item, wanted, notes)
        return order_of(item, wanted, ("An item", "What MATCH seeks"), notes) * mode >= 0

    return next((index for index, item in enumerate(items) if fits(item)), -1)


def _members(items: list[Any], address: str) -> list[Any]:
    path = parse_path(address)
    return [follow(item, path) for item in items]


def _find(fits: Callable[[str, str], bool], items: list[Any], address: str, wanted: str, result_address: str) -> object:
    pairs = zip(_members(items, address), _members(items, result_address), strict=True)
    return next((result for member, result in pairs if fits(as_text(member, address), wanted)), None)


def _ranked(notes: Notes, items: list[Any], address: str, rank: int) -> object:
    numbers = [as_number(member, address, notes) for member in _members(items, address)]
    order = sorted(range(len(items)), key=numbers.__getitem__)
    return items[order[rank]] if -len(items) <= rank < len(items) else None


def _only_numbers(numbers: list[Decimal], drops_zeros: bool = False) -> list[Decimal]:
    return [number for number in numbers if number or not drops_zeros]


def _only_number_members(notes: Notes, members: dict[str, Any]) -> dict[str, Decimal]:
    return {name: number for name, member in members.items() for number in as_numbers([member], name, notes)}


def _counts(items: list[Any]) -> dict[str, int]:
    return dict(Counter(as_text(item, "An item") for item in items))


def _counts_by(items: list[Any], address: str) -> dict[str, int]:
    return _counts(_members(items, address))


def _totals_by(notes: Notes, items: list[Any], address: str, amount_address: str) -> dict[str, Decimal]:
    amounts = defaultdict[str, list[Decimal]](list)
    for name, amount in zip(_members(items, address), _members(items, amount_address), strict=True):
        amounts[as_text(name, address)] += as_numbers(amount, amount_address, notes)
    return {name: total(numbers) for name, numbers in amounts.items()}


def _by_value(notes: Notes, members: dict[str, Any]) -> dict[str, Any]:
    return dict(sorted(members.items(), key=lambda member: as_number(member[1], member[0], notes)))


def _by_key(members: dict[str, Any], is_descending: bool = False) -> dict[str, Any]:
    return {name: members[name] for name in sorted(members, reverse=is_descending)}


FUNCTIONS: dict[str, Callable[..., object]] = {
    **dict.fromkeys(("COUNT", "COUNTSET", "COUNTSETELEMENTS"), _count),
    **dict.fromkeys(("OBJECTKEYSTOARRAY", "SETKEYSTOARRAY", "HISTOGRAMKEYSTOARRAY"), _keys),
    **dict.fromkeys(("OBJECTVALUESTOARRAY", "SETVALUESTOARRAY", "HISTOGRAMVALUESTOARRAY", "ARRAYCONCAT"), _chained),
    **dict.fromkeys(("CREATEARRAYFROMABSOLUTEVALUES", "SETCONCATENATE"), _list_of),
    "FLATTEN": _flattened,
    "SLICE": _slice,
    "MATCH": _match,
    "FINDFIRSTVALUEBYEXACTMATCH": partial(_find, str.__eq__),
    "FINDFIRSTVALUEBYSTRINGINCLUDES": partial(_find, str.__contains__),
    "ENTRYINSET": _ranked,
    "SMALLESTINSET": partial(_ranked, rank=0),
    "LARGESTINSET": partial(_ranked, rank=-1),
    "CLEANVALUEARRAY": _only_numbers,
    "CLEANVALUEOBJECT": _only_number_members,
    "BUCKETSET": _counts,
    "DISTRIBUTIONHISTOGRAMBYOBJECT": _counts_by,
    "AGGREGATIONHISTOGRAMBYOBJECT": _totals_by,
    "SORTHISTOGRAM": _by_value,
    "SORTHISTOGRAMBYKEYS": _by_key,
}
