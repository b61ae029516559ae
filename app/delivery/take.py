"""Stage 1: buffered records meet what we remember of their keys."""

from collections.abc import Sequence

from app.delivery import remembering
from app.delivery.delete_guard import deletes_held
from app.delivery.options import Target
from app.delivery.values import Result, Taken
from app.records.jsonio import decode
from app.records.rounded_keys import MARK, rounded_key, roundings
from app.store import Connection, guid_map
from app.store.buffer import Buffered
from app.store.guid_map import Entry


def take(connection: Connection, target: Target, page: Sequence[Buffered]) -> tuple[list[Taken], list[Result]]:
    """Held deletes, and records of a kind that the options turn off, go no further."""
    options, composite = target.options.adapter, target.finder.rule.composite
    entries = guid_map.by_keys(connection, target.entity.id, [buffered.key for buffered in page])
    passed, results = [], []
    for buffered in page:
        record = as_taken(buffered, entries.get(buffered.key), composite=composite)
        if buffered.held and not target.options.request.allow_deletes:
            results.append(record.result("waiting", deletes_held(target.entity.name, options)))
        elif options.perform_deletes if record.is_delete else options.perform_upserts:
            passed.append(record)
        else:
            results.append(record.result("skipped", entry=remembering.after_skip(record.entry)))
    return passed, results


def as_taken(buffered: Buffered, entry: Entry | None = None, *, composite: bool = False) -> Taken:
    rounded = roundings(decode(buffered.text)) if MARK in buffered.text else {}
    return Taken(
        buffered.key,
        buffered.text,
        entry,
        rounded,
        rounded_key(buffered.key, rounded, composite=composite) if rounded else None,
        buffered.position,
        buffered.sequence,
        buffered.is_delete,
        buffered.sent,
        buffered.inherited,
        buffered.size,
    )
