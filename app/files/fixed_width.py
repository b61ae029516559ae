"""Text in which each column has a fixed number of characters, streamed."""

import re
from collections.abc import Collection, Iterator
from functools import partial
from itertools import accumulate, chain, pairwise

from app.files.errors import InputTooLarge, UnreadableInput
from app.files.sources import BYTE_ORDER_MARK, Row, Source, opened_text
from app.files.tables import Line, table_rows
from app.records.codes import Code
from app.records.problems import Problem, quoted

_COLUMN = re.compile(r"\s*(?:([^:]+):)?\s*([1-9][0-9]{0,5})\s*")
_COUNT_OF_ROWS = re.compile(r"\s*\([0-9]+ rows?( affected)?\)\s*")  # The clients of databases end with it.
_END_OF_FILE = "\x1a"  # DOS programs write it.
_ENOUGH_LINES = 100


def fixed_width_rows(source: Source, expected: Collection[str]) -> Iterator[Row]:
    given = (source.widths or "").split(",")
    columns = [found for part in given if (found := _COLUMN.fullmatch(part))]
    names = [column[1] for column in columns if column[1]]
    if len(columns) < len(given) or len(names) not in (0, len(columns)):
        raise UnreadableInput(
            f"The option widths is {quoted(source.widths)}. Give the width of each column, as in 6,20,8, "
            "or for a file with no header, the name of each too, as in id:6,name:20,price:8."
        )
    lines = _lines(source, list(accumulate((int(column[2]) for column in columns), initial=0)))
    if not names:
        return table_rows(lines, "line", source.header_row, expected)
    below = (line for line in lines if line.number > (source.header_row or 0))
    return table_rows(chain([Line(0, names)], below), "line", 0, expected)


def _lines(source: Source, edges: list[int]) -> Iterator[Line]:
    most, width = source.row_limit.characters, edges[-1]
    is_padded = True  # Every line so far has had the full width.
    pads_with_blanks = False
    with opened_text(source, newline=None) as stream:
        for number, written in enumerate(iter(partial(stream.readline, most + 1), ""), 1):
            if len(written) > most:
                raise InputTooLarge(f"Line {number} has more than {most:,} characters.")
            text = written.removeprefix(BYTE_ORDER_MARK).removesuffix("\n").rstrip(_END_OF_FILE)
            if _COUNT_OF_ROWS.fullmatch(text):
                continue
            cells = [text[start:end].strip() for start, end in pairwise(edges)]
            cause, ends_in_a_cell = None, text.strip() and len(text) < width and len(text) not in edges
            if text[width:].strip():
                cause = f"goes on after the {width} characters that the option widths adds up to"
            elif "\t" in text.rstrip():
                cause = "has a tab, which may stand for any number of blanks"
            elif is_padded and len(text) < width == len(text.encode()):
                cause = "is padded by bytes and not by characters, so the columns after its accents have moved"
            elif is_padded and ends_in_a_cell and (pads_with_blanks or number > _ENOUGH_LINES):
                cause = "ends within a column, though all lines before it have the full width"
            else:
                is_padded = is_padded and (len(text) >= width or not text.strip())
                pads_with_blanks = pads_with_blanks or (number > 1 and text.endswith(" ") and bool(text.strip()))
            problem = cause and Problem(Code.WRONG_WIDTH, f"Line {number} {cause}. Correct the line or the widths.")
            yield Line(number, cells, problem or None, has_line_end=written.endswith("\n") or len(text) >= width)
