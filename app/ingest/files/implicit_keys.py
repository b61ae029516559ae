"""Without a GUIDTemplate, keys have the file's name in them, so a renamed file would make every row again."""

import re
from collections.abc import Iterator, Sequence

from app.records.codes import Code
from app.records.incoming import ValidatedRecord
from app.records.problems import Problem, quoted
from app.store import Connection
from app.store.entities import Entity
from app.store.keys import known_keys

_START = "GUID-"
_FILE_PART = re.compile(rf"{_START}[A-Za-z]+-")


def under_other_file_names(
    connection: Connection, entity: Entity, records: Sequence[ValidatedRecord]
) -> dict[str, Problem]:
    """Find the new keys that the entity has already, but for the file's name."""
    parts = {record.key: found[0] for record in records if (found := _FILE_PART.match(record.key))}
    if not parts or not (others := set(_file_parts(connection, entity)) - set(parts.values())):
        return {}
    twins = {(other, key): other + key.removeprefix(part) for key, part in parts.items() for other in others}
    known = known_keys.among(connection, entity.id, [*parts, *twins.values()])
    return {
        key: Problem(
            Code.ALREADY_THERE,
            f"The key {quoted(key)} is made from the file's name, and {quoted(twin)} is there already. "
            f"If it is the same record, name its key: --guid-template '{other}{{~D:Record.COLUMN~}}', with your first "
            "column, or that GUIDTemplate. If it is another record, allow already_there.",
            severity="error",
        )
        for (other, key), twin in twins.items()
        if twin in known and key not in known
    }


def _file_parts(connection: Connection, entity: Entity) -> Iterator[str]:
    after = _START
    while (key := known_keys.next_after(connection, entity.id, after)) and (found := _FILE_PART.match(key)):
        yield found[0]
        after = f"{found[0]}\U0010ffff"
