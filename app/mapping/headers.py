"""A table must have the columns that its mapping reads."""

import difflib
from collections.abc import Sequence

from app.files.errors import UnreadableInput
from app.mapping.rules import Need, Rules
from app.records.fields import plain_name
from app.records.options import loose_name
from app.records.problems import quoted

_MOST_LISTED = 30
_SURELY_RENAMED = 0.85


def check_header(rules: Rules, columns: Sequence[str]) -> None:
    """A column may be absent if it has a default, or under OmitMissing, unless it seems to have been renamed."""
    read = set(map(plain_name, rules.columns))
    unread = {loose_name(name): name for name in columns if plain_name(name) not in read}
    required = rules.needs(of_a_table=True)
    for need in unmet(rules.needs(of_a_table=True, optional_too=True), columns):
        is_optional, name = need.has_default or need not in required, need.names[-1]
        near = difflib.get_close_matches(loose_name(name), unread, 1, _SURELY_RENAMED if is_optional else 0.4)
        if near or not is_optional:
            nearest = f" The nearest is {quoted(unread[near[0]])}." if near else ""
            raise UnreadableInput(
                f"The mapping of {rules.entity} reads the column {quoted(name)}, but the header has {listed(columns)}."
                f"{nearest} Correct the mapping or the header, or give the option header_row, delimiter or sheet."
            )


def unmet(needs: list[Need], columns: Sequence[str]) -> list[Need]:
    present = set(map(plain_name, columns))
    return [need for need in needs if present.isdisjoint(map(plain_name, need.names))]


def listed(columns: Sequence[str]) -> str:
    first = ", ".join(map(quoted, columns[:_MOST_LISTED])) or "no columns"
    return first if len(columns) <= _MOST_LISTED else f"{first} and more"
