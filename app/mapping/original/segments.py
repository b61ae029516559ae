"""`STRINGGETSEGMENTS`. Its pieces decide which records exist, so they are cut where meadow-integration cut them."""

from collections.abc import Mapping
from decimal import Decimal

from app.mapping.original.javascript import PLAIN_DECIMAL, DamagedText, is_number, js_text, number_text, right_text
from app.mapping.reports import Notes
from app.records.codes import Code
from app.records.problems import quoted

_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_BRACKETS_AND_QUOTES = _BRACKETS | {"'": "", '"': ""}  # In meadow-integration, a quote opens and nothing closes it.


def as_solved(value: object) -> object:
    """meadow-integration's solvers turn whatever looks like a number into its shortest form, so `007` became `7`."""
    if is_number(value) or (isinstance(value, str) and PLAIN_DECIMAL.fullmatch(value)):
        text = js_text(value)
        return _as_damaged(right_text(value), number_text(Decimal(text)))
    return value


def segments(value: object, separator: str, notes: Notes) -> list[str | DamagedText]:
    if not isinstance(value, str | DamagedText):
        return []
    right, js = right_text(value), js_text(value)
    pieces = _cut(js, separator, _BRACKETS_AND_QUOTES)
    if separator in right and len(pieces) < len(_cut_at_any(right, separator)):
        cause = "a quote or apostrophe ends the splitting" if len(separator) == 1 else "a separator is one character"
        detail = f"{quoted(right)} is not split at every {quoted(separator)}: as in meadow-integration, {cause}."
        notes.warn(Code.UNSPLIT, detail)
    if right == js:
        return list(pieces)
    if len(pieces) == 1:
        return [_as_damaged(right.removesuffix(separator) if pieces[0] != js else right, pieces[0])]
    rights = _cut(right, separator, _BRACKETS | {"'": ""})
    if len(rights) != len(pieces):
        rights = [piece.replace("&quot;", '"') for piece in pieces]
    return list(map(_as_damaged, rights, pieces))


def _as_damaged(right: str, js: str) -> str | DamagedText:
    return right if right == js else DamagedText(right, js)


def _cut_at_any(text: str, separator: str) -> list[str]:
    if len(separator) > 1:
        return _cut(text.replace(separator, "\0"), "\0", _BRACKETS)
    return _cut(text, separator, _BRACKETS)


def _cut(text: str, separator: str, enclosures: Mapping[str, str]) -> list[str]:
    pieces: list[str] = []
    closers: list[str] = []
    start = 0
    for at, character in enumerate(text):
        if character == separator and not closers:
            pieces.append(text[start:at])
            start = at + 1
        elif character in enclosures:
            closers.append(enclosures[character])
        elif closers and character == closers[-1]:
            closers.pop()
    return [*pieces, text[start:]] if start < len(text) else pieces
