"""Holds new keys whose records seem to be in Meadow already: under old keys of ours, or under GUIDs of others."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import suppress

from app.delivery.locate.finder import RowFinder
from app.delivery.survey.scope import Scope
from app.meadow.value_lookup import ValueLookup
from app.records.codes import Code
from app.records.fields import spell_out
from app.records.holds import FEW, usual_limit
from app.records.identity.keys import given_guid
from app.records.jsonio import Record, decode
from app.records.problems import BadRecord, Problem, quoted
from app.records.values.doubts import gist
from app.records.values.marshaling import Marshaler
from app.records.values.matching import Sought
from app.store import Connection
from app.store.buffer import buffer, holds
from app.store.buffer.buffer import Buffered
from app.store.keys import guid_map, kept, snapshots

_SAMPLE = 20
_MOST_COLUMNS_TRIED = 3
_PADDING = re.compile(r"(?<![0-9])0+(?=[0-9])|[.,]0+$|[\W_]")
_TELLS_ROWS_APART = re.compile(r"[^\W\d_].{2}|.{6}")  # Short numbers recur in any two tables.


async def survey_renumbering(scope: Scope) -> None:
    """An old key counts if its delete is held, if it is the new key respelled, or if most keys seem to have changed."""
    entity = scope.entity
    has_held_deletes = bool(scope.found) or await scope.read(holds.has_deletes, entity.id, held_only=True)
    if not (has_held_deletes or entity.has_snapshots or scope.step.counts.total > entity.mapped // 5):
        return
    new, spellings, names = Counter[int | None](), set[int](), set[str]()
    async for page in scope.pages(holds.IS_NEW):
        names = names or set(map(scope.fields.loose_target, spell_out(decode(page[0].text))))
        new.update(_fingerprint(scope, record.key, decode(record.text), names) for record in page)
        spellings.update(_unpadded(record.key) for record in page if record.origin and record.origin.table is not None)
    del new[None]
    are_many = new.total() > max(FEW, entity.mapped // 2)
    if not (new and (has_held_deletes or entity.has_snapshots or are_many or spellings)):
        return
    sure, likely, olds = dict[int | None, str](), dict[int | None, str](), Counter[int | None]()
    async for keys in _live_keys(scope):
        is_going = await scope.read(_going, scope, keys)
        wanted = [key for key in keys if is_going.get(key, are_many or _unpadded(key) in spellings)]
        for page_keys in await scope.read(kept.in_pages, entity.id, wanted):
            for key, old in (await scope.read(kept.by_keys, entity.id, page_keys)).items():
                if (values := _fingerprint(scope, key, old.record, names)) in new:
                    olds[values] += 1
                    (sure if key in is_going or _unpadded(key) in spellings else likely)[values] = key
    # Values that several rows share say nothing about which row a record is.
    likely = {values: key for values, key in likely.items() if olds[values] == new[values] == 1}
    if twins := sure | (likely if len(likely) > max(usual_limit(entity.mapped), new.total() // 2) else {}):
        async for page in scope.pages(holds.IS_NEW):
            old_keys = (twins.get(_fingerprint(scope, record.key, decode(record.text), names)) for record in page)
            await scope.hold((record, _renumbered(old)) for record, old in zip(page, old_keys, strict=True) if old)


def _renumbered(old_key: str) -> Problem:
    detail = f"This new key has the values of the key {quoted(old_key)}, and would get a second row."
    return Problem(Code.RENUMBERED, f"{detail} If the source's keys have changed, bind the new ones to the old rows.")


async def _live_keys(scope: Scope) -> AsyncIterator[list[str]]:
    after = None
    while entries := await scope.read(guid_map.page, scope.entity.id, after, 2 * buffer.MOST_AT_ONCE):
        after = entries[-1].key
        yield [entry.key for entry in entries if entry.is_live]


def _going(connection: Connection, scope: Scope, keys: list[str]) -> dict[str, bool]:
    """True is for a key whose delete is held, or that an open snapshot lacks so far. False is for any other delete."""
    entity_id = scope.entity.id
    going = dict.fromkeys(snapshots.lacked(connection, entity_id, keys) if scope.entity.has_snapshots else (), True)
    deletes = buffer.heads(connection, entity_id, keys).keys() - buffer.with_records(connection, entity_id, keys)
    return going | {row.key: bool(scope.doubts(row)) for row in buffer.fetch(connection, entity_id, deletes)}


def _fingerprint(scope: Scope, key: str, record: Record, names: Collection[str]) -> int | None:
    """A field that only repeats the key is left out, since it changes with it."""
    values = {
        target: text
        for name, value in spell_out(record).items()
        if (target := scope.fields.loose_target(name)) in names
        and not scope.fields.is_identity(scope.fields.target(name))
        if (text := "" if value is None else str(value).strip()) and (text != key or scope.fields.reference(name))
    }
    return hash(frozenset(values.items())) if values else None


def _unpadded(key: str) -> int:
    return hash(_PADDING.sub("", gist(key)))


async def survey_first_load(scope: Scope, finder: RowFinder) -> None:
    """Look a sample up by each of the text columns in which all of its values differ."""
    if scope.step.counts.total <= FEW:
        return
    first: list[Buffered] = await anext(scope.pages(holds.IS_NEW), [])
    doubt = await _already_there(scope, finder, first[:: max(1, len(first) // _SAMPLE)]) if len(first) > FEW else None
    if doubt is None and await scope.held_apart(Code.ALREADY_THERE):
        doubt = Problem(
            Code.ALREADY_THERE, f"Meadow seems to have most records of {scope.entity.name}. Set MatchFields."
        )
    if doubt:
        async for page in scope.pages(holds.IS_NEW):
            await scope.hold((record, doubt) for record in page)


async def _already_there(scope: Scope, finder: RowFinder, sample: Sequence[Buffered]) -> Problem | None:
    marshaler, drafts = Marshaler(finder.schema, scope.options), dict[str, Record]()
    for record in (record for record in sample if not given_guid(decode(record.text), scope.entity.name)):
        with suppress(BadRecord):
            drafts[record.key] = marshaler.draft(decode(record.text)).values
    tried = 0
    for column in (column for column in finder.schema.writable.values() if column.kind == "text" and column.size):
        telling = (key for key, values in drafts.items() if _TELLS_ROWS_APART.search(values.get(column.name, "")))
        keys = {sought: key for key in telling if (sought := Sought.of([column], drafts[key]))}
        if 2 * len(keys) <= len(sample) or (tried := tried + 1) > _MOST_COLUMNS_TRIED:
            continue
        found = await ValueLookup(finder.reader, [column]).rows_with(keys)
        others = [
            (sought, rows[0])
            for sought, rows in found.items()
            if rows and all(row.guid not in finder.rule.adoptable(keys[sought]) for row in rows)
        ]
        if 2 * len(others) > len(sample):
            sought, row = others[0]
            detail = (
                f"Meadow has {len(others)} of {len(sample)} sampled records under other GUIDs, such as {sought} "
                f"with the ID {row.id}, and each would get a second row. To use those rows, set MatchFields, "
                f"such as {quoted([column.name])}."
            )
            return Problem(Code.ALREADY_THERE, detail)
    return None
