"""Holds new keys whose records Meadow has already, under old keys of ours."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Sequence

from app.delivery.survey.scope import Scope
from app.records.codes import Code
from app.records.fields import spell_out
from app.records.holds import DELETE_DOUBTS, FEW, move_limit, usual_limit
from app.records.jsonio import Record, decode
from app.records.problems import Problem, quoted
from app.store import Connection
from app.store.buffer import buffer, holds
from app.store.buffer.buffer import Buffered
from app.store.keys import guid_map, kept, snapshots

_REMEDY = "If the source's keys have changed, set MatchFields, or post each old key with $mergedInto."
_EDITED = Problem(Code.RENUMBERED, f"Most new keys have old keys' values, and this may be an edited row. {_REMEDY}")
_RESPELLED = Problem(Code.RENUMBERED, f"Many new keys are old ones in another spelling, as this may be. {_REMEDY}")
_OTHER_TABLE = Problem(Code.RENUMBERED, "New keys would replace nearly all rows, so this may be another table.")
_SHIFTED = Problem(Code.DOUBTFUL_CHANGE, "Many rows have come under new keys, so this key may have another's values.")
_MOST_COMPARED = 1000
# It finds leading zeros, a whole number's decimals, and a dash or blank beside a letter. A sign is none of these.
_PADDING = re.compile(r"(?<![0-9.,])0+(?=[0-9])|\.0+$|(?<=[a-z])[-_ ](?=\w)|(?<=\w)[-_ ](?=[a-z])")


async def survey_renumbering(scope: Scope) -> None:
    """An old key counts if its delete is held, if it is the new key respelled, or if most keys seem to have changed."""
    entity = scope.entity
    found = {doubt.code for doubts in scope.found.values() for doubt in doubts}
    has_held_deletes = not found.isdisjoint(DELETE_DOUBTS) or await scope.has_deletes(held_only=True)
    if not (has_held_deletes or entity.has_snapshots or scope.step.counts.total > entity.mapped // 5):
        return
    new = _NewRecords(scope)
    async for page in scope.pages(holds.IS_NEW):
        new.add(page)
    limit = move_limit(entity.mapped) if new.spellings else usual_limit(entity.mapped)  # Only tables have spellings.
    are_many = new.counts.total() > max(limit, entity.mapped // 2)
    if not (new.counts and (has_held_deletes or entity.has_snapshots or are_many or new.spellings)):
        return
    sure, likely, olds, has_twinless = dict[int, str](), dict[int, str](), Counter[int](), False
    async for keys in _live_keys(scope):
        is_going = await scope.read(_going, scope, keys)
        wanted = [key for key in keys if is_going.get(key, are_many or _unpadded(key) in new.spellings)]
        for page_keys in await scope.read(kept.in_pages, entity.id, wanted):
            for key, old in (await scope.read(kept.by_keys, entity.id, page_keys)).items():
                values = new.values(key, old.record)
                if (whole := sum(values)) in new.counts:
                    olds[whole] += 1
                    (sure if key in is_going or _unpadded(key) in new.spellings else likely)[whole] = key
                new.compare_spelling(key, values)
                if key in is_going:
                    has_twinless = has_twinless or whole not in new.counts
                    new.compare(values)
    # Values that several rows share say nothing about which row a record is.
    likely = {whole: key for whole, key in likely.items() if olds[whole] == new.counts[whole] == 1}
    twins = sure | (likely if len(likely) > max(limit, new.counts.total() // 2) else {})
    # Where all keys have changed, a row that was also edited cannot be told from a new one.
    other = _EDITED if has_twinless and new.are_mostly_old else None
    other = _RESPELLED if len(new.respelled) > min(limit, _MOST_COMPARED // 2) else other
    if has_held_deletes and are_many and not (twins or other):
        deletes = await scope.read(holds.count_live_deletes, entity.id, inferred_only=True)
        other = _OTHER_TABLE if deletes > max(FEW, 0.9 * entity.mapped) else None
    if (twins or other or new.respelled) and await _hold_new(scope, new, twins, other) > limit:
        # Where the old and the new numbers overlap, a known key has the values of another.
        async for page in scope.pages(holds.IS_CHANGE):
            await scope.hold((record, _SHIFTED) for record in page if not scope.doubts(record))
        if not has_held_deletes:  # Only a snapshot shows whether the other new keys are edited rows.
            await _hold_new(scope, new, twins, _EDITED)


async def _hold_new(scope: Scope, new: "_NewRecords", twins: dict[int, str], other: Problem | None) -> int:
    """`other` holds the records that have no old key. Return how many have one, and have come since the last run."""
    count = 0
    async for page in scope.pages(holds.IS_NEW):
        doubts = []
        for record in page:
            old_key = new.respelled.get(record.key) or twins.get(sum(new.values(record.key, decode(record.text))))
            count += old_key is not None and record.state == "pending"
            if doubt := _renumbered(old_key) if old_key else other:
                doubts.append((record, doubt))
        await scope.hold(doubts)
    return count


class _NewRecords:
    """A record is known by the sum of its values' hashes, so that a value can be left out by subtracting it."""

    def __init__(self, scope: Scope) -> None:
        self.counts, self.spellings = Counter[int](), set[int]()
        self.respelled: dict[str, str] = {}  # A new key maps to the old one that it spells in another way.
        self._by_spelling: dict[int, tuple[str, set[int]]] = {}
        self._fields, self._names = scope.fields, set[str]()
        self._sample, self._alike = list[set[int]](), set[int]()
        self._in_sample = Counter[int]()

    def add(self, page: Sequence[Buffered]) -> None:
        self._names = self._names or set(map(self._fields.loose_target, spell_out(decode(page[0].text))))
        records = [values for record in page if (values := self.values(record.key, decode(record.text)))]
        self.counts.update(map(sum, records))
        for row in (row for row in page if row.origin and row.origin.table is not None):
            self.spellings.add(spelling := _unpadded(row.key))
            if row.state == "pending" and len(self._by_spelling) < _MOST_COMPARED:
                self._by_spelling[spelling] = row.key, set(self.values(row.key, decode(row.text)))
        if not self._sample:
            self._sample = list(map(_all_but_one, records))
            self._in_sample.update(total for totals in self._sample for total in totals)

    def values(self, key: str, record: Record) -> list[int]:
        """A field that only repeats the key is left out, since it changes with it."""
        fields = self._fields
        return [
            hash(text.casefold())
            for name, value in spell_out(record).items()
            if fields.loose_target(name) in self._names and not fields.is_identity(fields.target(name))
            if (text := "" if value is None else str(value).strip()) and (text != key or fields.reference(name))
        ]

    def compare_spelling(self, old_key: str, old_values: list[int]) -> None:
        """Keys that both mix small and capital letters, as Salesforce's do, are meant to differ by case."""
        key, values = self._by_spelling.get(_unpadded(old_key), ("", set()))
        are_mixed = all(text not in (text.lower(), text.upper()) for text in (key, old_key))
        is_by_case = are_mixed and key.lower() == old_key.lower()
        if values and not is_by_case and 2 * len(values.intersection(old_values)) >= len(values):
            self.respelled[key] = old_key

    def compare(self, old_values: list[int]) -> None:
        self._alike.update(total for total in _all_but_one(old_values) if self._in_sample[total] == 1)

    @property
    def are_mostly_old(self) -> bool:
        alike = sum(not self._alike.isdisjoint(totals) for totals in self._sample)
        return alike > max(FEW, len(self._sample) // 2)


def _all_but_one(values: list[int]) -> set[int]:
    whole = sum(values)
    return {whole, *(whole - value for value in values)} - {0}


def _renumbered(old_key: str) -> Problem:
    detail = f"This new key has values of the key {quoted(old_key)}, and would get a second row."
    return Problem(Code.RENUMBERED, f"{detail} {_REMEDY}")


async def _live_keys(scope: Scope) -> AsyncIterator[list[str]]:
    after = None
    while entries := await scope.read(guid_map.page, scope.entity.id, after, 2 * buffer.MOST_AT_ONCE):
        after = entries[-1].key
        yield [entry.key for entry in entries if entry.is_live]


def _going(connection: Connection, scope: Scope, keys: list[str]) -> dict[str, bool]:
    """True is for a held, inferred delete, and a key that an open snapshot lacks so far. False is for other deletes."""
    entity_id = scope.entity.id
    going = dict.fromkeys(snapshots.lacked(connection, entity_id, keys) if scope.entity.has_snapshots else (), True)
    deletes = buffer.heads(connection, entity_id, keys).keys() - buffer.with_records(connection, entity_id, keys)
    rows = buffer.fetch(connection, entity_id, deletes)
    return going | {row.key: bool(row.origin and row.origin.inferred and scope.doubts(row)) for row in rows}


def _unpadded(key: str) -> int:
    return hash(_PADDING.sub("", key.strip().casefold()))
