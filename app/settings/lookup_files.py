"""A table of `Lookups` may be a file, which is read along with the configuration or mapping that names it."""

import csv
import io
import re
from pathlib import Path
from typing import Any

from app.errors import BadSetting
from app.mapping.formulas.values import Fixed
from app.records.problems import quoted

_FRACTION = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+")


def with_lookup_files(mapping: Any, folder: Path) -> Any:
    """Anything but a mapping with Lookups is returned as it is, and is checked later."""
    lookups = mapping.get("Lookups") if isinstance(mapping, dict) else None
    if isinstance(lookups, str):
        lookups = {Path(lookups).stem: lookups}
    if not isinstance(lookups, dict):
        return mapping
    tables = {name: _table(folder / given) if isinstance(given, str) else given for name, given in lookups.items()}
    return mapping | {"Lookups": tables}


def _table(path: Path) -> dict[str, object]:
    """The first line is an entry too, so that the file may have a header or none."""
    table: dict[str, object] = {}
    for key, value in _pairs(path):
        if table.setdefault(key, value) != value:
            raise BadSetting(
                f"{path}: {quoted(key)} has two values, {quoted(str(table[key]))} and {quoted(str(value))}."
            )
    return table


def _pairs(path: Path) -> list[tuple[str, object]]:
    try:
        text = path.read_text("utf-8-sig")
        for delimiter in "\t;,|":
            lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = [cells for line in lines if any(cells := list(map(str.strip, line)))]
            if rows and all(len(cells) == 2 for cells in rows):
                # As text, 1.085 would be read by the source's separators, which suit only a file with semicolons.
                return [(key, Fixed(it) if delimiter != ";" and _FRACTION.fullmatch(it) else it) for key, it in rows]
    except OSError as error:
        raise BadSetting(f"{path}: {error.strerror}.") from None
    except (UnicodeError, csv.Error):
        raise BadSetting(f"{path}: a table of Lookups is text. Save it as CSV in UTF-8.") from None
    raise BadSetting(f"{path}: a table of Lookups has two cells in every line. Quote a cell that holds the delimiter.")
