"""What makes a table's row doubtful, or no record at all, whatever is made of it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from app.records.codes import Code
from app.records.problems import Problem, quoted

_LONGEST_LABEL = 200
# Spreadsheets save their errors like this in English, German, French, Spanish, Italian, Dutch and Portuguese.
_ERROR = re.compile(
    r"\s*(#(N/?[ADVB]|#{4,}|[¡¿]?(REF|VALUE|DIV/0|NAME|NUM|NULL|SPILL|CALC|ERROR|BEZUG|WERT|ZAHL|VALEUR|NOM|NOMBRE|NUL"
    r"|VALOR|NULO|RIF|VALORE|NOME|VERW|WAARDE|NAAM|GETAL|DEEL/0|LEEG|NÚM)[!?])|Err:5\d\d)\s*"
)

_TOTAL = re.compile(r"\s*((grand |sub-? ?)?totals?|sum|(gesamt)?summe|gesamt)\s*(:|\(.*\))?\s*", re.IGNORECASE)
_TOTAL_OF = re.compile(r"\s*(total .*|.* total)\s*", re.IGNORECASE)  # A real name can match, but its row is full.
_NOTE = re.compile(r"\s*(#(?![0-9])|//|\*|\d+ \w)|.*\S\s+\S+\s+\S|.*:\s")  # It finds a comment, count or sentence.
# A total's word in another language may be a name, as Somme is. So it counts only among keys, and only as a doubt.
_TRAILER = re.compile(
    r"\s*((row ?|record ?)?count|rows|records|trl|trailer|eof|error:.*|[a-z]{2,5}-[0-9]+: .*"
    r"|totale|totaal|somm[ae]|soma|summ?a|razem|итого|合[计計])\s*",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\W\d_]{4}|^\W*[^\W\d_]+\W*$")  # An amount has no more letters than a currency's code.
_PLAIN_KEY = re.compile(r"[A-Za-z_-]*[0-9][A-Za-z0-9_-]*")  # No total, note or message starts so.
_DIGIT = re.compile("[0-9]")
_RULE_OR_LABEL = re.compile(r"\s*([-=_]{2,}|[^\W\d][\w ]*:)\s*")


def is_error(cell: object) -> bool:
    return isinstance(cell, str) and ("#" in cell or "Err:" in cell) and _ERROR.fullmatch(cell) is not None


class FirstColumn:
    """Tells totals and notes from records, by how the records so far have started."""

    def __init__(self) -> None:
        self._has_records = self._has_phrases = self._has_words = False

    def odd_row(self, cells: Sequence[Any], named_width: int) -> Problem | None:
        """The problem is a note if the row is surely no record, and a doubt if it may be one."""
        first = cells[0] if cells[0] != "" else next(cell for cell in cells if cell != "")
        if self._has_records and _PLAIN_KEY.fullmatch(str(first)):
            return None
        start, is_alone = str(first)[:_LONGEST_LABEL], cells.count("") == len(cells) - 1
        stands_out = self._has_records and not self._has_phrases and cells[0] != ""
        has_gaps = "" in cells[:named_width] or len(cells) < named_width
        if (is_label := _TOTAL.fullmatch(start)) or (has_gaps and _TOTAL_OF.fullmatch(start)):
            has_words = any(_WORD.search(str(cell)) for cell in cells if cell is not first)
            if has_words and not has_gaps and (self._has_words or not self._has_records):
                return None
            is_sure = (is_label or stands_out) and not (has_words and (self._has_words or not stands_out))
            return _no_record(first, Code.TOTAL_ROW if is_sure else Code.DOUBTFUL_ROW, "a sum")
        if named_width > 1 and ((is_alone and _NOTE.match(start)) or _RULE_OR_LABEL.fullmatch(start)):
            is_bare = all(cell == "" or _RULE_OR_LABEL.fullmatch(str(cell)[:_LONGEST_LABEL]) for cell in cells)
            is_unlike_records = stands_out and (is_alone or (has_gaps and not self._has_words))
            is_sure = is_bare or is_unlike_records or start.startswith(("# ", "//"))
            return _no_record(first, Code.NOTE_ROW if is_sure else Code.DOUBTFUL_ROW, "a note")
        if self._has_records and not self._has_words and _TRAILER.fullmatch(start):
            return _no_record(first, Code.DOUBTFUL_ROW, "a count, a sum or a message")
        self._has_records = True
        self._has_phrases = self._has_phrases or " " in start.strip()
        self._has_words = self._has_words or not _DIGIT.search(start)
        return None


def _no_record(first: object, code: Code, kind: str) -> Problem:
    if code.is_doubt:
        return Problem(code, f"The row starts with {quoted(first)}. If it is {kind} and no record, remove it.")
    return Problem(code, f"The row starts with {quoted(first)}, so it is {kind}, and was left out.")


def doubtful_total(values: Iterable[object]) -> Problem | None:
    """JSON has no totals of its own, but may be made from a table. A word in small letters is rather a type."""
    first = next(others := iter(values), None)
    if not isinstance(first, str) or first.islower() or not _TOTAL.fullmatch(first[:_LONGEST_LABEL]):
        return None
    has_words = any(isinstance(value, str) and _WORD.search(value) for value in others)
    return None if has_words else _no_record(first, Code.DOUBTFUL_ROW, "a sum")


def row_doubts(cells: Sequence[Any], names: Sequence[str], named_width: int) -> Iterator[Problem]:
    """`names` has one for each cell that the header has. Those after the first `named_width` are made up."""
    if len(cells) < named_width:
        detail = (
            f"The row has {len(cells)} of the header's {named_width} cells, so it lacks {quoted(names[len(cells)])}"
        )
        yield Problem(Code.SHORT_ROW, f"{detail}, and its values may be in the wrong columns. Complete it.")
    for name, cell in zip(names, cells, strict=False):
        if is_error(cell):
            detail = f"{name} is {cell}, a spreadsheet's error. Mend its formula, or clear it."
            yield Problem(Code.ERROR_CELL, detail, name)
    if isinstance(cells[-1], str) and cells[-1].endswith("\0\0"):
        yield Problem(Code.DOUBTFUL_ROW, "The row ends in NUL characters, as a file does whose writing was cut off.")
    for name, cell in zip(names[named_width:], cells[named_width:], strict=False):
        if str(cell).strip():
            detail = f"{quoted(cell)} stands after the last column that has a name, as {quoted(name)}."
            remedy = "Name that column, or quote a cell that holds the delimiter."
            yield Problem(Code.UNNAMED_COLUMN, f"{detail} {remedy}", name)


def joined_rows(cells: Sequence[str], delimiter: str) -> Iterator[Problem]:
    """Two stray quotes make one cell of all between them. Without those, each line would be a whole row with a key."""
    first, *others = (line.split(delimiter) for line in delimiter.join(cells).split("\n"))
    are_whole = all(len(line) == len(cells) and _PLAIN_KEY.fullmatch(line[0]) for line in (first, *others))
    if others and len(cells) > 1 and are_whole:
        detail = f"A quoted cell runs on into what looks like the row {quoted(others[0][0])}."
        yield Problem(Code.DOUBTFUL_ROW, f"{detail} Remove the stray quotes, or quote each cell and double them.")


def leading_blanks(cells: Sequence[Any], names: Sequence[str]) -> Iterator[Problem]:
    """Find stray spaces in a table that has one after each delimiter of its header, but not of every row."""
    for name, cell in zip(names[1:], cells[1:], strict=False):
        if isinstance(cell, str) and cell.startswith(" ") and cell.strip():
            detail = f"{name} is {quoted(cell)}, with the space that follows the delimiter."
            yield Problem(Code.STRAY_BLANKS, f"{detail} Put one after every delimiter, or after none.", name)
