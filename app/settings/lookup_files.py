"""A table of `Lookups` may be a file, which is read along with the configuration or mapping that names it."""

import csv
import io
from pathlib import Path
from typing import Any

from app.errors import BadSetting
from app.records.problems import quoted


def with_lookup_files(mapping: Any, folder: Path) -> Any:
    """Anything but a mapping with Lookups is returned as it is, and is checked later."""
    lookups = mapping.get("Lookups") if isinstance(mapping, dict) else None
    if isinstance(lookups, str):
        lookups = {Path(lookups).stem: lookups}
    if not isinstance(lookups, dict):
        return mapping
    tables = {name: _table(folder / given) if isinstance(given, str) else given for name, given in lookups.items()}
    return mapping | {"Lookups": tables}


def _table(path: Path) -> dict[str, str]:
    """The first line is an entry too, so that the file may have a header or none."""
    table: dict[str, str] = {}
    for key, value in _pairs(path):
        if table.setdefault(key, value) != value:
            raise BadSetting(f"{path}: {quoted(key)} has two values, {quoted(table[key])} and {quoted(value)}.")
    return table


def _pairs(path: Path) -> list[list[str]]:
    try:
        text = path.read_text("utf-8-sig")
        for delimiter in "\t;,|":
            lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = [cells for line in lines if any(cells := list(map(str.strip, line)))]
            if rows and all(len(cells) == 2 for cells in rows):
                return rows
    except OSError as error:
        raise BadSetting(f"{path}: {error.strerror}.") from None
    except (UnicodeError, csv.Error):
        raise BadSetting(f"{path}: a table of Lookups is text. Save it as CSV in UTF-8.") from None
    raise BadSetting(f"{path}: a table of Lookups has two cells in every line. Quote a cell that holds the delimiter.")
