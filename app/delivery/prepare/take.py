"""Buffered records meet what we remember of their keys."""

import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from app.delivery.model import remembering
from app.delivery.model.options import Target
from app.delivery.model.values import Result, Taken
from app.delivery.prepare.delete_guard import deletes_held
from app.records.codes import Code
from app.records.identity.keys import addressed_guid, given_guid
from app.records.identity.rounded_keys import MARK, roundings
from app.records.incoming import Origin
from app.records.jsonio import decode
from app.records.problems import Problem
from app.store import Connection, accepting_settings, entities
from app.store.buffer.buffer import Buffered
from app.store.keys import guid_map
from app.store.keys.guid_map import Entry
from app.systems import System

_UNKNOWN = Origin()
_MAY_GIVE_GUID = re.compile("_[Gg][Uu][Ii][Dd]")


def take(
    connection: Connection, system: System, target: Target, page: Sequence[Buffered]
) -> tuple[list[Taken], list[Result]]:
    """Held deletes, and records of a kind that the options turn off, go no further."""
    options = target.options.adapter
    planned = [buffered for buffered in page if buffered.sequence <= target.options.high_water_mark]
    if len(planned) < len(page) and accepting_settings.differ_from(connection, system.name, system.settings_digest):
        page = planned  # The others were posted again during the run, perhaps under settings that it lacks.
    entries = guid_map.by_keys(connection, target.entity.id, [buffered.key for buffered in page])
    passed, results, moved = [], [], _moved_matches(connection, target, entries)
    for buffered in page:
        record = as_taken(buffered, entries.get(buffered.key))
        if _MAY_GIVE_GUID.search(buffered.text) and addressed_guid(buffered.key) is None:
            record = replace(record, row_guid=given_guid(decode(buffered.text), target.entity.name))
        if buffered.key in moved:
            record = replace(record, warnings=[*record.warnings, moved[buffered.key]])
        if options.strict:
            record = replace(record, is_strict=True)
        if buffered.held and not target.options.request.allow_deletes:
            results.append(record.result("waiting", deletes_held(target.entity.name, options)))
        elif options.perform_deletes if record.is_delete else options.perform_upserts:
            passed.append(record)
        else:
            results.append(record.result("skipped", entry=remembering.after_skip(record.entry)))
    return passed, results


def _moved_matches(connection: Connection, target: Target, entries: Mapping[str, Entry]) -> dict[str, Problem]:
    """A key keeps the row that it took from another system's key, even once that key has been given another."""
    system = target.rules.system
    if system is None or (other := entities.find(connection, system, target.entity.name)) is None:
        return {}
    theirs = guid_map.by_keys(connection, other.id, (key for key, entry in entries.items() if entry.id))
    remedy = "To follow it, forget this key with DELETE guid-map, and post the record again."
    return {
        key: Problem(
            Code.MATCH_MOVED,
            f"This key has the row with ID {entries[key].id}, and in {system} it has {entry.id}. {remedy}",
        )
        for key, entry in theirs.items()
        if entry.id and entry.guid != entries[key].guid
    }


def as_taken(buffered: Buffered, entry: Entry | None = None) -> Taken:
    origin = buffered.origin or _UNKNOWN
    return Taken(
        buffered.key,
        buffered.text,
        entry,
        roundings(decode(buffered.text)) if MARK in buffered.text else {},
        buffered.position,
        buffered.sequence,
        buffered.is_delete,
        buffered.sent,
        buffered.inherited,
        buffered.size,
        was_tried=buffered.run_id is not None,
        was_refused=buffered.state == "failed"
        and (problem := buffered.problem) is not None
        and problem.code == Code.REFUSED,
        warnings=origin.warnings,
        place=origin.place,
        is_strict=origin.strict,
    )
