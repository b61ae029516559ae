"""The fields that were buffered with a merge go on to the key that remains."""

from msgspec.structs import replace

from app.ingest.buffering.aliases import as_post_of
from app.ingest.buffering.entity_buffer import EntityBuffer
from app.records.fields import MERGE_FIELD
from app.records.identity.keys import naming
from app.records.incoming import NO_ORIGIN, ValidatedRecord
from app.records.jsonio import Record, decode, encode
from app.store import Connection
from app.store.buffer import buffer
from app.store.entities import Entity
from app.store.keys import guid_map
from app.store.keys.history import Merge
from app.systems import System


def pass_on(
    connection: Connection, system: System, entity: Entity, old: ValidatedRecord, sequence: int, merge: Merge
) -> None:
    """Call this before the merge is applied. `old` is the merge's record, and `sequence` is its place in time.

    Fields from before the merge describe the old row, so they count only if the new key has no live row of its own.
    """
    record, fields = decode(old.text), system.validator(entity.name).fields
    names = [name for name in record if name == MERGE_FIELD or not fields.is_identity(fields.target(name))]
    cut = names.index(MERGE_FIELD)
    earlier, later = ({name: record[name] for name in part} for part in (names[:cut], names[cut + 1 :]))
    is_live = any(entry.is_live for entry in guid_map.by_keys(connection, entity.id, [old.key]).values())
    if merge.has_survivor:
        earlier = {}
    elif entity.key_fields and is_live:  # The parts of a composite key are columns too.
        earlier |= naming(entity.name, merge.new, entity.key_fields)
    rest = replace(old.origin or NO_ORIGIN, merged_into=None)

    def posts(values: Record) -> list[ValidatedRecord]:
        post = ValidatedRecord.of(merge.new, encode(values), False, None if rest == NO_ORIGIN else rest)
        return [as_post_of(system, entity, post, merge.new)] if values else []

    if earlier or later:
        head = buffer.heads(connection, entity.id, [merge.new]).get(merge.new)
        is_newer = head is None or head.sequence < sequence
        first, last = (earlier, later) if is_newer else (earlier | later, {})
        EntityBuffer(connection, system, entity).add_around(merge.new, posts(first), posts(last), sequence)
