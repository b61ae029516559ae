"""The file check: what each column holds."""

from collections.abc import Iterable
from typing import Any

from app.files.sources import Row, row_problem
from app.mapping.original.comprehensions import unwritable
from app.mapping.original.javascript import PLAIN_DECIMAL, in_key_order, is_number
from app.records.codes import Code
from app.records.jsonio import Record
from app.records.problems import Problem, storable

_MOST_BAD_ROWS = 1000


def check_rows(rows: Iterable[Row], name: str | None) -> dict[str, Any]:
    """Give meadow-integration's statistics of the usable rows. The others are counted, and the first ones listed."""
    first = last = None
    count = bad_count = 0
    columns: dict[str, Record] = {}
    bad_rows: list[Record] = []
    for row in (row for row in rows if not row.is_left_out):
        if problem := row_problem(row) or row.as_record("").problem or _unreportable(row.value):
            bad_count += 1
            if len(bad_rows) < _MOST_BAD_ROWS:
                place = row.place and str(row.place)
                bad_rows.append({"index": row.position, "place": place, "code": problem.code, "detail": problem.detail})
            continue
        count += 1
        last = in_key_order(row.value)
        first = last if first is None else first
        for column, value in last.items():
            if column not in columns:
                columns[column] = {"Count": 0, "EmptyCount": 0, "NumericCount": 0, "FirstValue": value}
            _count(columns[column], value)
    return {
        "DataSet": name and storable(name),
        "FirstRow": first,
        "RowCount": count,
        "LastRow": last,
        "Headers": list(columns),
        "ColumnCount": len(columns),
        "ColumnStatistics": in_key_order(columns),
        "Records": None,
        "BadRowCount": bad_count,
        "BadRows": bad_rows,
    }


def _unreportable(row: Record) -> Problem | None:
    cause = unwritable(row)
    return Problem(Code.INVALID_VALUE, f"The row cannot be stored: {cause}.") if cause else None


def _count(column: Record, value: object) -> None:
    column["Count"] += 1
    column["EmptyCount"] += value is None or value == ""
    column["NumericCount"] += bool(PLAIN_DECIMAL.fullmatch(value)) if isinstance(value, str) else is_number(value)
    column["LastValue"] = value
    if column["FirstValue"] is None:
        column["FirstValue"] = value
