"""`STRINGGETSEGMENTS`. Its pieces decide which records exist, so they are cut where the original cut them."""

from collections.abc import Mapping
from decimal import Decimal

from app.mapping.javascript import PLAIN_DECIMAL, Twin, is_number, number_text, original_text
from app.mapping.reports import Notes
from app.mapping.tags import right_text
from app.records.problems import quoted

_BRACKETS = {"(": ")", "[": "]", "{": "}"}
_BRACKETS_AND_QUOTES = _BRACKETS | {"'": "", '"': ""}  # In the original, a quote opens and nothing closes it.


def as_solved(value: object) -> object:
    """The original's solvers turn whatever looks like a number into its shortest form, so `007` became `7`."""
    if is_number(value) or (isinstance(value, str) and PLAIN_DECIMAL.fullmatch(value)):
        text = original_text(value)
        return _twin(right_text(value), number_text(Decimal(text)))
    return value


def segments(value: object, separator: str, notes: Notes) -> list[str | Twin]:
    if not isinstance(value, str | Twin):
        return []
    right, original = right_text(value), original_text(value)
    pieces = _cut(original, separator, _BRACKETS_AND_QUOTES)
    if separator in right and len(pieces) < len(_cut_at_any(right, separator)):
        cause = "a quote or apostrophe ends the splitting" if len(separator) == 1 else "a separator is one character"
        detail = f"{quoted(right)} is not split at every {quoted(separator)}: as in the original, {cause}."
        notes.warn("unsplit", detail)
    if right == original:
        return list(pieces)
    if len(pieces) == 1:
        return [_twin(right.removesuffix(separator) if pieces[0] != original else right, pieces[0])]
    rights = _cut(right, separator, _BRACKETS | {"'": ""})
    if len(rights) != len(pieces):
        rights = [piece.replace("&quot;", '"') for piece in pieces]
    return list(map(_twin, rights, pieces))


def _twin(right: str, original: str) -> str | Twin:
    return right if right == original else Twin(right, original)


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
