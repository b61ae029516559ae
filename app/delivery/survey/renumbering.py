"""Holds new keys whose records Meadow has already, under old keys of ours."""

import re
from collections import Counter
from collections.abc import AsyncIterator, Sequence

from app.delivery.survey.scope import Scope
from app.records.codes import Code
from app.records.fields import spell_out
from app.records.holds import FEW, move_limit, usual_limit
from app.records.jsonio import Record, decode
from app.records.problems import Problem, quoted
from app.records.values.doubts import gist
from app.store import Connection
from app.store.buffer import buffer, holds
from app.store.buffer.buffer import Buffered
from app.store.keys import guid_map, kept, snapshots

_REMEDY = "If the source's keys have changed, set MatchFields, or post each old key with $mergedInto."
_EDITED = Problem(Code.RENUMBERED, f"Most new keys have the values of rows that would be deleted. {_REMEDY}")
_PADDING = re.compile(r"(?<![0-9])0+(?=[0-9])|[.,]0+$|[\W_]")


async def survey_renumbering(scope: Scope) -> None:
    """An old key counts if its delete is held, if it is the new key respelled, or if most keys seem to have changed."""
    entity = scope.entity
    has_held_deletes = bool(scope.found) or await scope.has_deletes(held_only=True)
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
                if key in is_going:
                    has_twinless = has_twinless or whole not in new.counts
                    new.compare(values)
    # Values that several rows share say nothing about which row a record is.
    likely = {whole: key for whole, key in likely.items() if olds[whole] == new.counts[whole] == 1}
    twins = sure | (likely if len(likely) > max(limit, new.counts.total() // 2) else {})
    # Where all keys have changed, a row that was also edited cannot be told from a new one.
    other = _EDITED if has_twinless and new.are_mostly_old else None
    if twins or other:
        async for page in scope.pages(holds.IS_NEW):
            old_keys = ((record, twins.get(sum(new.values(record.key, decode(record.text))))) for record in page)
            doubts = ((record, _renumbered(old) if old else other) for record, old in old_keys)
            await scope.hold((record, doubt) for record, doubt in doubts if doubt)


class _NewRecords:
    """A record is known by the sum of its values' hashes, so that a value can be left out by subtracting it."""

    def __init__(self, scope: Scope) -> None:
        self.counts, self.spellings = Counter[int](), set[int]()
        self._fields, self._names = scope.fields, set[str]()
        self._sample, self._alike = list[set[int]](), set[int]()
        self._in_sample = Counter[int]()

    def add(self, page: Sequence[Buffered]) -> None:
        self._names = self._names or set(map(self._fields.loose_target, spell_out(decode(page[0].text))))
        records = [values for record in page if (values := self.values(record.key, decode(record.text)))]
        self.counts.update(map(sum, records))
        self.spellings.update(_unpadded(row.key) for row in page if row.origin and row.origin.table is not None)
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
    detail = f"This new key has the values of the key {quoted(old_key)}, and would get a second row."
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
    return hash(_PADDING.sub("", gist(key)))
