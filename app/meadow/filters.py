"""Meadow's filter syntax, as it stands in a URL. No value in it can hold "~", nor a value of a list a comma."""

from collections.abc import Iterable, Sequence
from typing import Literal
from urllib.parse import quote

Operator = Literal["EQ", "GT", "GE", "LE"]


def compared(column: str, operator: Operator, value: object) -> str:
    return f"FBV~{column}~{operator}~{escaped(value)}"


def among(column: str, values: Iterable[object]) -> str:
    return f"FBL~{column}~INN~{','.join(map(escaped, values))}"


def resembling(column: str, text: str, *, as_prefix: bool = False, as_suffix: bool = False) -> str:
    """The pattern may match more than `text`, since any character that it cannot hold becomes a wildcard."""
    pattern = "".join("_" if character in "~%\\" else character for character in text)
    return f"FBV~{column}~LK~{escaped('%' * as_suffix + pattern + '%' * as_prefix)}"


def any_of(conditions: Sequence[str]) -> str:
    """Only the first condition may be a list."""
    first, *others = conditions
    alternatives = (other.replace("FBV", "FBVOR", 1) for other in others)
    return "~".join(["FOP~0~(~0", first, *alternatives, "FCP~0~)~0"]) if others else first


def deleted_too(column: str) -> str:
    """Meadow hides deleted rows unless a filter names the column that marks them."""
    return among(column, (0, 1))


def ascending(column: str) -> str:
    return f"FSF~{column}~ASC~0"


def filtered_to(*conditions: str) -> str:
    return f"FilteredTo/{'~'.join(conditions)}"


def escaped(value: object) -> str:
    return str(value) if isinstance(value, int) else quote(str(value), safe="")
