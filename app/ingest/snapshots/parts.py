"""The parts of a snapshot are one table, so a key that two of them give with other values is a doubt."""

from msgspec.structs import replace

from app.records.codes import Code
from app.records.incoming import ValidatedRecord
from app.records.jsonio import decode, digest, encode, to_text
from app.records.problems import Problem, quoted
from app.records.values.doubts import gist
from app.store import Connection
from app.store.entities import Entity
from app.store.keys import snapshots

_CONTRADICTED = "!"  # It stands in the place of the values' digest, and so differs from that of any later row.


def with_repeats_doubted(
    connection: Connection, snapshot_id: str, entity: Entity, records: list[ValidatedRecord]
) -> list[ValidatedRecord]:
    rows = [record for record in records if record.origin and record.origin.table is not None and not record.version]
    if not rows:
        return records
    earlier = snapshots.row_hashes(connection, snapshot_id, entity.id, (row.key for row in rows))
    hashes, doubted = {}, {}
    for row in rows:
        fields = decode(row.text)
        names = digest(encode(list(fields)))
        values = digest(gist(to_text(list(map(str, fields.values())))).encode())
        is_other = earlier.get(row.key, "").startswith(names) and earlier[row.key] != names + values
        is_repeated = row.origin and any(warning.code == Code.REPEATED_KEY for warning in row.origin.warnings)
        hashes[row.key] = names + (_CONTRADICTED if is_other or is_repeated else values)
        if is_other and row.origin and not is_repeated:
            detail = f"The key {quoted(row.key)} is in an earlier part too, and its rows differ. The last would win."
            doubt = Problem(Code.REPEATED_KEY, detail).at(row.origin.place)
            doubted[id(row)] = replace(row, origin=row.origin.with_warnings([doubt]))
    snapshots.save_row_hashes(connection, snapshot_id, entity.id, hashes)
    return [doubted.get(id(record), record) for record in records]
