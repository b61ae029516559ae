"""Keys made of long JSON numbers, which meadow-integration rounds, as this product's first release did.

A mapping gives the exact key, and beside it a field `$rounded:<field>` with `[exact, rounded]`. That lets the record
find a row that was stored under the rounded one.
"""

import re
from collections.abc import Mapping

from app.records.identity.keys import ADDRESS_MARK, addressed_guid, joined_key, key_part
from app.records.jsonio import Record, decode

MARK = "$rounded:"
MAY_BE_ROUNDED = re.compile(r"[0-9][0-9.]{14}|e[+-][0-9]")


def roundings(record: Record) -> dict[str, str]:
    """Read the rounded text that the record gives for each exact number."""
    pairs = (value for name, value in record.items() if name.startswith(MARK) and isinstance(value, list))
    return {pair[0]: pair[1] for pair in pairs if len(pair) == 2 and all(map(_is_usable, pair))}


def rounded_key(key: str, rounded: Mapping[str, str], *, composite: bool) -> str | None:
    """A key that rounding does not change has no rounded form."""
    if (guid := addressed_guid(key)) is not None:
        found = ADDRESS_MARK + rounded.get(guid, guid)
    elif composite:
        found = joined_key({path: key_part(rounded.get(str(part), str(part))) for path, part in decode(key).items()})
    else:
        found = rounded.get(key, key)
    return None if found == key else found


def _is_usable(text: object) -> bool:
    """Any sender can write the field, and it must not lead to a row that a rounded number could not name."""
    return (
        isinstance(text, str)
        and "\0" not in text
        and addressed_guid(text) is None
        and bool(MAY_BE_ROUNDED.search(text))
    )
