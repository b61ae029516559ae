"""Where one record stands, found by its key, GUID or ID."""

import re
from dataclasses import dataclass

from app.records.identity.guids import guid_prefix
from app.records.identity.keys import ADDRESS_MARK
from app.records.kept import Kept
from app.records.problems import Problem
from app.store import Connection, entities, key_tables
from app.store.buffer import buffer
from app.store.buffer.buffer import Buffered
from app.store.entities import Entity
from app.store.keys import guid_map, history, kept
from app.store.keys.guid_map import Entry
from app.store.keys.key_sets import skipped
from app.systems import System

_ID = re.compile(r"[1-9][0-9]{0,17}")  # With a leading zero, it is someone's key.


@dataclass(frozen=True)
class Finding:
    entity: str
    key: str
    buffered: Buffered | None
    entry: Entry | None
    kept: Kept | None
    is_skipped: bool
    warnings: list[Problem]  # Of its last write.


def search(connection: Connection, system: System, text: str, only_entity: str | None) -> list[Finding]:
    findings = []
    for entity in entities.of_system(connection, system.name):
        if only_entity in (None, entity.name):
            keys = _keys_meant(connection, system, entity, text)
            entries = guid_map.by_keys(connection, entity.id, keys)
            buffered = {row.key: row for row in buffer.fetch(connection, entity.id, keys)}
            dropped = skipped.among(connection, entity.id, keys)
            had_row = {key for key, entry in entries.items() if entry.id or entry.drift or entry.deleted}
            for key in (key for key in keys if key in buffered or key in had_row or key in dropped):
                record = kept.by_keys(connection, entity.id, [key]).get(key)
                warnings = [
                    one for last in history.newest(connection, entity.id, [key], 0, 1)[0] for one in last.warnings
                ]
                findings.append(
                    Finding(entity.name, key, buffered.get(key), entries.get(key), record, key in dropped, warnings)
                )
    return sorted(findings, key=lambda finding: finding.key != text)


def _keys_meant(connection: Connection, system: System, entity: Entity, text: str) -> list[str]:
    options = system.options_for(entity.name)
    keys = [text, text.strip(), ADDRESS_MARK + text, text.removeprefix(guid_prefix(entity.name, options))]
    keys += key_tables.stored_keys(connection, entity, [text])
    mapped = guid_map.by_guid(connection, entity, text.strip())
    if _ID.fullmatch(text.strip()):
        mapped += guid_map.by_id(connection, entity.id, int(text))
    return list(dict.fromkeys([*keys, *(entry.key for entry in mapped)]))
