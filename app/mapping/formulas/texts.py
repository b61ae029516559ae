"""The functions of text."""

import html
import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

from app.mapping.formulas.values import as_number, as_text, fault, spend
from app.mapping.original.segments import as_solved, segments
from app.mapping.reports import Notes
from app.records.values.nulls import is_blank

_ENTITY = re.compile(r"&#?\w{1,32};")  # Without its semicolon, "&copy" is rather a part of a URL.


def _of_text(change: Callable[[str], str]) -> Callable[..., str]:
    def function(text: str) -> str:
        return change(text)

    return function


def _concat(first: object, *others: object) -> str:
    return "".join(_texts((first, *others)))


def _join(notes: Notes, separator: str, first: object, *others: object, keeps_empty: bool = False) -> str:
    """Empty parts are usually left out, since a table cannot tell them from null."""
    texts = _texts((first, *others))
    if not keeps_empty:
        texts = list(filter(None, texts))
    spend(notes, len(separator) * len(texts))
    return separator.join(texts)


def _texts(parts: tuple[object, ...]) -> list[str]:
    return [
        item if type(item) is str else as_text(item, "A part")
        for part in parts
        for item in (part if isinstance(part, list) else (part,))
    ]


def _replace(notes: Notes, text: str, old: str, new: str) -> str:
    if not old:
        return text
    spend(notes, text.count(old) * len(new))
    return text.replace(old, new)


def _split(text: str, separator: str) -> list[str]:
    if not separator:
        raise fault("SPLIT needs a separator that is not empty.")
    return list(filter(None, map(str.strip, text.split(separator))))


def _segments(notes: Notes, value: object, separator: str = "") -> list[Any]:
    return segments(as_solved(value), separator, notes)


def _count_segments(notes: Notes, text: str, separator: str = ".") -> int:
    # The letter keeps a last piece that is empty, which counts here.
    return len(segments(f"{text}x", separator, notes)) if text else 0


def _number(notes: Notes, value: object) -> Decimal | None:
    return None if is_blank(value) else as_number(value, "What NUMBER reads", notes)


FUNCTIONS: dict[str, Callable[..., object]] = {
    "TRIM": _of_text(str.strip),
    "UPPER": _of_text(str.upper),
    "LOWER": _of_text(str.lower),
    "RESOLVEHTMLENTITIES": _of_text(lambda text: _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)),
    "CONCAT": _concat,
    "CONCATRAW": _concat,
    "JOIN": _join,
    "JOINRAW": partial(_join, keeps_empty=True),
    "REPLACE": _replace,
    "SPLIT": _split,
    "STRINGGETSEGMENTS": _segments,
    "STRINGCOUNTSEGMENTS": _count_segments,
    "NUMBER": _number,
}
