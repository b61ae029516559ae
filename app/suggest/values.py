"""Whether a column's values fit one of Meadow's columns, and under which options they have one reading."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from app.records.jsonio import Record
from app.records.options import AdapterOptions
from app.records.problems import BadRecord, Problem
from app.records.schema import Column
from app.records.values.conversion import converter
from app.records.values.numbers import currency_of
from app.suggest.tables import SourceColumn

MOSTLY = 0.6  # A column fits if so many of its values do.

_POINT, _COMMA = {"ThousandsSeparator": ","}, {"DecimalSeparator": ","}
_MOST_VALUES = 1000
_FEW = 3
_SLIPS = 0.05  # A rival reading that gains so few values, for each that it loses, rests on bad cells.
_NO_VALUE = re.compile(r"n/?a|n\.a\.|none|nan|nil|null|-+", re.IGNORECASE)
_DATE = re.compile(r"[0-9]{1,2}([/. -])([0-9]{1,2}|[A-Za-z]{3})\1([0-9]{2}|[0-9]{4})(,? .*)?")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_EPOCHS = {"unix": r"[0-9]{9,10}(\.[0-9]+)?", "unix_ms": "[0-9]{12,13}", "unix_us": "[0-9]{15,16}"}

_Readings = dict[str, object]


class Fit(NamedTuple):
    """`share` of the values can be read. `ambiguous` is one of them that has two readings."""

    share: float
    options: Record
    ambiguous: str | None = None


def fit(source: SourceColumn, target: Column, configured: AdapterOptions) -> Fit:
    marks = [text for text, count in source.counts.items() if count > _FEW and _NO_VALUE.fullmatch(text)]
    nulls = {"NullValues": [*marks, "NULL", "\\N"]} if marks and target.kind != "text" else {}
    texts = [text for text in source.counts if not (nulls and text in marks)]
    values = {text: source.counts[text] for text in texts[:: len(texts) // _MOST_VALUES + 1]}
    if not values:
        return Fit(1, nulls)

    def weight(texts: Mapping[str, object]) -> int:
        return sum(values[text] for text in texts)

    plain = _readings(values, target, configured)
    is_configured = configured.format_of(target.name).model_fields_set - {"on_overflow", "on_blank", "null_values"}
    choices = [] if is_configured else list(_choices(values, target, source.has_text))
    readings = [_readings(values, target, AdapterOptions.model_validate(choice)) for choice in choices]
    best = max(readings, key=weight, default=plain)
    for rival in readings:
        gained, lost = (weight({text: 1 for text in a if text not in b}) for a, b in ((rival, best), (best, rival)))
        differing = next((text for text in rival if rival[text] != best.get(text, rival[text])), None)
        if differing and gained >= lost * _SLIPS:
            currency = {name: it for name, it in choices[0].items() if name == "Currency"}
            return Fit(weight(best | rival) / weight(values), currency | nulls, differing)
    is_usual = (
        not choices or weight(plain) > weight(best) or (best == plain and choices[readings.index(best)] == _POINT)
    )
    options = {} if is_usual or not best else choices[readings.index(best)]
    return Fit(weight(plain if is_usual else best) / weight(values), options | nulls)


def formats_of(source: SourceColumn, configured: AdapterOptions) -> dict[str, Record]:
    """Find the options that it would need, if a person chose it for a date or a number."""
    if not any(re.search("[0-9]", text) for text in islice(source.counts, _FEW)):
        return {}
    found = {
        "date": fit(source, Column("", "date"), configured),
        "number": fit(source, Column("", "decimal"), configured),
    }
    return {kind: it.options for kind, it in found.items() if it.options and it.share >= MOSTLY}


def _choices(values: Mapping[str, int], target: Column, has_text: bool) -> Iterator[Record]:
    if target.kind in ("integer", "decimal") and has_text:
        currencies = Counter(filter(None, map(currency_of, values)))
        currency = {"Currency": currencies.most_common(1)[0][0]} if currencies else {}
        has_commas = any("," in text for text in values)
        yield (_POINT if has_commas or not currency else {}) | currency
        yield _COMMA | currency
    elif target.kind == "date":
        units = (unit for unit, shape in _EPOCHS.items() if any(re.fullmatch(shape, text) for text in values))
        yield from ({"DateFormat": unit} for unit in units)
        shapes = Counter(
            (found[1], found[2].isalpha(), len(found[3])) for found in map(_DATE.fullmatch, values) if found
        )
        for (mark, is_named, digits), _ in shapes.most_common(1):
            year = "%y" if digits == 2 else "%Y"
            orders = [("%d", "%b", year)] if is_named else [("%d", "%m", year), ("%m", "%d", year)]
            orders += [("%y", "%m", "%d")] if (mark, is_named, digits) == ("-", False, 2) else []
            yield from ({"DateFormat": mark.join(order) + time} for order in orders for time in _TIMES)


def _readings(values: Mapping[str, int], target: Column, options: AdapterOptions) -> _Readings:
    """A value that would be cut, or that raises a doubt about its separators, does not count as read."""
    convert, found = converter(target, options), {}
    for text in values:
        with suppress(BadRecord):
            value = convert(text, problems := list[Problem]())
            if not any(problem.code in ("truncated", "decimal_point") for problem in problems):
                found[text] = value
    return found
