"""Buffered records meet what we remember of their keys."""

import re
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from app.delivery.model import remembering
from app.delivery.model.options import Target
from app.delivery.model.values import Marshaled, Result, Taken
from app.records.codes import Code
from app.records.holds import FEW, doubts_among
from app.records.identity.keys import addressed_guid, given_guid
from app.records.identity.rounded_keys import MARK, roundings
from app.records.incoming import NO_ORIGIN
from app.records.jsonio import decode
from app.records.problems import Problem
from app.records.values.doubts import is_settled
from app.store import Connection, accepting_settings, entities
from app.store.buffer.buffer import Buffered
from app.store.keys import guid_map
from app.store.keys.guid_map import Entry
from app.systems import System

_MAY_GIVE_GUID = re.compile("_[Gg][Uu][Ii][Dd]")


def take(
    connection: Connection, system: System, target: Target, page: Sequence[Buffered]
) -> tuple[list[Taken], list[Result]]:
    """Held records, and records of a kind that the options turn off, go no further."""
    options = target.options.adapter
    planned = [buffered for buffered in page if buffered.sequence <= target.options.high_water_mark]
    # The others were posted again during the run. It has not surveyed them, and may lack their settings.
    if len(planned) < len(page):
        is_outdated = accepting_settings.differ_from(connection, system.name, system.settings_digest)
        is_inferred = any(buffered.origin and buffered.origin.inferred for buffered in page)
        page = planned if is_outdated or is_inferred or target.entity.mapped > FEW else page
    allowed = target.options.request.allowed.union(options.allow)
    entries = guid_map.by_keys(connection, target.entity.id, [buffered.key for buffered in page])
    passed, results, moved = [], [], _moved_matches(connection, target, entries)
    for buffered in page:
        record = as_taken(buffered, target.moved.get(buffered.key) or entries.get(buffered.key), allowed)
        if _MAY_GIVE_GUID.search(buffered.text) and addressed_guid(buffered.key) is None:
            record = replace(record, row_guid=given_guid(decode(buffered.text), target.entity.name))
        if record.warnings or buffered.key in moved or buffered.key in target.surveyed:
            unsettled = (found for found in record.warnings if not _is_settled(found, system, target))
            more = (*target.surveyed.get(buffered.key, ()), *([moved[buffered.key]] if buffered.key in moved else ()))
            record = replace(record, warnings=[*unsettled, *more])
        if record.warnings and record.entry and record.entry.is_live:  # A merge has given the key its old row.
            record = replace(record, warnings=[found for found in record.warnings if found.code != Code.RENUMBERED])
        if options.strict:
            record = replace(record, is_strict=True)
        is_performed = options.perform_deletes if record.is_delete else options.perform_upserts
        may_be_held = record.warnings and (is_performed or (buffered.held and buffered.state == "waiting"))
        if may_be_held and (doubts := doubts_among(record.warnings, record.allowed)):
            results.append(target.held(record, doubts))
        elif is_performed:
            passed.append(record)
        else:
            results.append(record.result("skipped", entry=remembering.after_skip(record.entry)))
    return passed, results


def hold_doubtful(target: Target, records: Sequence[Marshaled]) -> tuple[list[Marshaled], list[Result]]:
    """Fitting a record to the schema can raise doubts too. Each run raises them anew, so an option can settle them."""
    sound, held = [], []
    for record in records:
        if record.warnings and (doubts := doubts_among(record.warnings, record.taken.allowed)):
            held.append(target.held(record.taken, doubts))
        else:
            sound.append(record)
    return sound, held


def _is_settled(problem: Problem, system: System, target: Target) -> bool:
    """The survey, or an option that was set after the post, can settle its doubt."""
    if problem.code in target.settled:
        return True
    if problem.code in (Code.ALREADY_THERE, Code.RENUMBERED):
        return bool(target.rules.columns or target.rules.system)
    return is_settled(problem, system.validator(target.entity.name).format_of(problem.field or ""))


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


def as_taken(buffered: Buffered, entry: Entry | None = None, allowed: frozenset[str] = frozenset()) -> Taken:
    origin = buffered.origin or NO_ORIGIN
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
        origin=origin,
        allowed=allowed | origin.allowed if origin.allowed else allowed,
        is_strict=origin.strict,
        request_id=buffered.request_id,
    )
